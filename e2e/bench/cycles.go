package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"
)

// idleMemory is that of a process which has answered many Status calls for an empty pool.
func (b *bench) idleMemory(ctx context.Context, kind cloudKind) ([]figure, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	measure := func(config keys) (resident, mapped float64, err error) {
		w := newWorld(kind, pace{})
		defer w.close()
		err = w.start(ctx, b, config)
		for call := 0; call < 200 && err == nil; call++ {
			if err = w.plugin.wantReady(w.policy(poolName), 0); err == nil && config != nil {
				_, err = scrape(ctx, address)
			}
		}
		if err != nil {
			return 0, 0, err
		}
		return w.plugin.resident(), w.plugin.memory("RssFile"), nil
	}
	plain, mapped, err := measure(nil)
	if err != nil {
		return nil, err
	}
	scraped, _, err := measure(keys{"metrics_address": address})
	return []figure{
		note("idle, after 200 Status calls", megabytes, plain).atMost(30),
		note("  of which the binary's own pages", megabytes, mapped),
		note("idle, with metrics scraped as often", megabytes, scraped).atMost(30),
	}, err
}

// cycles calls Status 1,000 times on a pool of 100, which now and then grows by five and shrinks again.
// It compares the last fifth of the run with the second, by when the heap has its working size.
func (b *bench) cycles(ctx context.Context, kind cloudKind) ([]figure, error) {
	const servers, cycles, scaleEvery = 100, 1000, 100
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	w := newWorld(kind, pace{})
	defer w.close()
	w.seed(poolName, servers)
	if err := w.start(ctx, b, keys{"metrics_address": address}); err != nil {
		return nil, err
	}
	policy := with(w.policy(poolName), keys{"node_purge": "true"})
	var resident, goroutines []float64
	for cycle := range cycles {
		if cycle%scaleEvery == 0 {
			if err = w.plugin.scale(policy, servers+5); err == nil {
				err = w.plugin.scale(policy, servers)
			}
		}
		if err == nil {
			err = w.plugin.wantReady(policy, servers)
		}
		if err == nil && cycle%10 == 9 {
			var metrics []byte
			metrics, err = scrape(ctx, address)
			resident, goroutines = append(resident, w.plugin.resident()), append(goroutines, number(capture(`go_goroutines (\d+)`, metrics)))
		}
		if err != nil {
			return nil, err
		}
	}
	var figures []figure
	flat := func(name string, u unit, samples []float64) {
		fifth := len(samples) / 5
		early, late := note("", u, median(samples[fifth:2*fifth])), note(name+" after 1,000 cycles", u, median(samples[4*fifth:]))
		figures = append(figures, late, versus("  against cycles 200 to 400", late, early).atMost(1.1))
	}
	flat("100 servers, memory", megabytes, resident)
	flat("100 servers, goroutines", count, goroutines)
	return figures, w.verify(servers)
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func scrape(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
