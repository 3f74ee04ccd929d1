package histories

import (
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"
)

// wire decides how long each request takes. Requests that are sent together arrive in an order that the seed fixes,
// whichever goroutine ran first.
type wire struct {
	seed int

	mu sync.Mutex
	// sent counts the requests of one instant, by what they ask.
	instant time.Time
	sent    map[string]uint64
}

func (w *wire) latency(request string) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); !now.Equal(w.instant) {
		w.instant, w.sent = now, map[string]uint64{}
	}
	w.sent[request]++
	hash := fnv.New64a()
	hash.Write([]byte(request))
	draw := rand.NewPCG(hash.Sum64()+w.sent[request], uint64(w.instant.UnixNano())+uint64(w.seed)).Uint64()
	return 15*time.Millisecond + time.Duration(draw%uint64(time.Millisecond))
}
