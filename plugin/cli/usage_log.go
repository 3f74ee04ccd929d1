package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config/pricelist"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/usage"
)

// nodesEvery is short beside a write, since a node may be purged as soon as it is down, and its end is then not known.
const nodesEvery = 10 * time.Second

// progressEvery keeps a run of weeks from filling a journal.
const progressEvery = 10 * time.Minute

func logUsageFlags(flags *flag.FlagSet, o *options) {
	o.usage.maxMB = config.DefaultUsageLogMB
	flags.StringVar(&o.usage.path, "log", "", "The `path` of the folder to write in")
	flags.Func("for", "End after this `duration`. Without it, run until stopped", periodFlag(&o.usage.period))
	flags.BoolVar(&o.usage.once, "once", false, "Write what Nomad has now, and end")
	flags.Func("max-mb", fmt.Sprintf("The most disk to take, in `MiB` (default %d)", o.usage.maxMB),
		numberFlag(1, config.MostUsageLogMB, func(mb int) { o.usage.maxMB = mb }))
	var items []string
	flags.Func("prices", "Hourly prices, as a `list` such as t1.small=0.02,t1.large=0.08. A node's size is its instance type,\n"+
		"or else its class, or else its node pool", func(text string) error {
		items = append(items, strings.Split(text, ",")...)
		entries, err := pricelist.Pairs(items)
		if err == nil {
			o.usage.prices, err = pricelist.Parse(entries)
		}
		return err
	})
}

// clusterLog is one run of log-usage.
type clusterLog struct {
	nomad    *drain.Client
	recorder usage.Recorder
	place    usage.Location
	prices   config.Prices
	added    usage.Totals
	// told is the totals that were last printed, at toldAt.
	told   usage.Totals
	toldAt time.Time
}

func (in *invocation) logUsage() int {
	switch {
	case in.usage.path == "":
		return in.misuse("name the folder to write in with -log")
	case in.usage.once && in.usage.period > 0:
		return in.misuse("give -once or -for, and not both")
	}
	log := &clusterLog{place: usage.Location{Dir: in.usage.path, MaxBytes: int64(in.usage.maxMB) << 20}, prices: in.usage.prices}
	defer log.recorder.Close()
	var err error
	if log.nomad, err = in.nomadByEnvironment(); err == nil {
		defer log.nomad.Close()
		err = log.look(context.Background(), true)
	}
	if err == nil && !in.usage.once {
		err = in.keepLogging(log)
	}
	in.about("usage log").failed(topicUsage, err)
	exitCode := in.exitCode(false)
	if in.json {
		return in.writeJSON(map[string]any{
			"folder": log.place.Folder(), "allocations": log.added.Allocations, "servers": log.added.Servers, "findings": in.findings.remarkable(),
		}, exitCode)
	}
	if in.printerTo(in.Stderr).findings(in.findings.remarkable()); err == nil {
		in.printerTo(in.Stdout).line(plain, "Added %s and %s to %s.",
			counted(log.added.Allocations, "allocation"), counted(log.added.Servers, "server"), log.place.Folder())
	}
	return exitCode
}

// keepLogging outlasts a Nomad that is down for a while. It returns the error of its last write.
func (in *invocation) keepLogging(log *clusterLog) (err error) {
	progress := in.printerTo(in.Stderr)
	if !in.json {
		progress.line(plain, "Writing to %s every minute.", log.place.Folder())
		log.tellProgress(progress)
	}
	running, release := context.Background(), func() {}
	if in.UntilStopped != nil {
		running, release = in.UntilStopped()
	}
	defer release()
	began, wrote, failing := time.Now(), time.Now(), false
	for last := false; !last; {
		pause := nodesEvery
		if left := in.usage.period - time.Since(began); in.usage.period > 0 && left <= pause {
			pause, last = left, true
		}
		select {
		case <-time.After(pause):
		case <-running.Done():
			release() // a second signal ends the process at once
			return log.count(log.recorder.WriteLast(context.Background(), log.nomad, log.place))
		}
		due := last || !failing && log.recorder.Urgent() || time.Since(wrote) >= log.recorder.Pause()
		if err = log.look(running, due); !due {
			continue
		}
		switch {
		case in.json || last || running.Err() != nil:
		case err != nil && !failing:
			progress.line(yellow, "%s UTC: %s; it will keep trying", minute(time.Now()), in.secrets.Clean(err.Error()))
		case err == nil && failing:
			progress.line(plain, "%s UTC: writing again", minute(time.Now()))
		case err == nil:
			log.tellProgress(progress)
		}
		wrote, failing = time.Now(), err != nil
	}
	return err
}

func (l *clusterLog) tellProgress(p printer) {
	if l.added == l.told || time.Since(l.toldAt) < progressEvery {
		return
	}
	l.told, l.toldAt = l.added, time.Now()
	p.line(plain, "%s UTC: added %s and %s so far", minute(l.toldAt), counted(l.added.Allocations, "allocation"), counted(l.added.Servers, "server"))
}

func (l *clusterLog) look(ctx context.Context, write bool) error {
	nodes, err := l.nomad.Nodes(ctx, time.Now())
	if errors.Is(err, drain.ErrDenied) {
		return errors.New(`cannot list Nomad's nodes: NOMAD_TOKEN must be valid, and its policy must have node { policy = "read" }`)
	}
	if err != nil {
		return err
	}
	sightings := make([]usage.Sighting, len(nodes))
	for i, node := range nodes {
		sightings[i] = usage.SightingOf(node, l.prices.Of)
	}
	if l.recorder.See(time.Now(), sightings); !write {
		return nil
	}
	return l.count(l.recorder.Write(ctx, l.nomad, l.place))
}

func (l *clusterLog) count(added usage.Totals, err error) error {
	l.added.Allocations += added.Allocations
	l.added.Servers += added.Servers
	return err
}
