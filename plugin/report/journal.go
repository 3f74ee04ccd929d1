package report

import (
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Journal logs a state of affairs when it begins, and not again while it lasts.
type Journal struct {
	mu      sync.Mutex
	current map[state.Note]bool
}

// Update replaces what is true, and logs what is new.
func (j *Journal) Update(log hclog.Logger, notes ...state.Note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := make(map[state.Note]bool, len(notes))
	for _, note := range notes {
		if !j.current[note] && !now[note] {
			Log(log, note)
		}
		now[note] = true
	}
	j.current = now
}

// Log logs one note.
func Log(log hclog.Logger, note state.Note) {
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
