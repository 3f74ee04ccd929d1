package observe

import (
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Journal logs a state of affairs when it begins, and not again while it lasts.
type Journal struct {
	mu      sync.Mutex
	current map[plan.Note]bool
}

// Update replaces what is true, and logs what is new.
func (j *Journal) Update(log hclog.Logger, notes ...plan.Note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := make(map[plan.Note]bool, len(notes))
	for _, note := range notes {
		if !j.current[note] && !now[note] {
			Write(log, note)
		}
		now[note] = true
	}
	j.current = now
}

// Write logs one note.
func Write(log hclog.Logger, note plan.Note) {
	level := hclog.Info
	if note.Warning {
		level = hclog.Warn
	}
	if note.Subject == "" {
		log.Log(level, note.Text)
	} else {
		log.Log(level, note.Text, "name", note.Subject)
	}
}
