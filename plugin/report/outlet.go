package report

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

// longestText keeps a hundred events within a variable.
const longestText = 300

// outlet is what a Reporter shares with the parts that send its reports.
type outlet struct {
	pool       string
	metrics    *metrics.Metrics
	background *async.Group
	// hurry is closed when the process is about to end.
	hurry chan struct{}

	// mu guards the rest, and the Reporter with all its parts.
	mu sync.Mutex
	// ctx ends the writes and posts in flight.
	ctx    context.Context
	config Config
	// active is false until the agent has called, so the command line reports nothing.
	active  bool
	stopped time.Time
}

func (o *outlet) silent() bool { return !o.active || o.config.DryRun || o.ctx.Err() != nil }

// clean cuts last, since the start of a secret would not be known as one.
func (o *outlet) clean(text string) string {
	text = o.config.Secrets.Clean(text)
	if short := fmt.Sprintf("%.*s", longestText, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}
