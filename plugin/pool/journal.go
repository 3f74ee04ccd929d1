package pool

import (
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// journal logs a state of affairs when it begins, and not again while it lasts.
type journal struct {
	log hclog.Logger

	mu     sync.Mutex
	topics map[string]map[plan.Note]bool
}

// update replaces what is true under a topic, and logs what is new.
func (j *journal) update(topic string, notes []plan.Note) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := make(map[plan.Note]bool, len(notes))
	for _, note := range notes {
		if !j.topics[topic][note] && !now[note] {
			j.write(note)
		}
		now[note] = true
	}
	if j.topics == nil {
		j.topics = map[string]map[plan.Note]bool{}
	}
	j.topics[topic] = now
}

func (j *journal) write(note plan.Note) {
	level := hclog.Info
	if note.Warning {
		level = hclog.Warn
	}
	if note.Subject == "" {
		j.log.Log(level, note.Text)
	} else {
		j.log.Log(level, note.Text, "name", note.Subject)
	}
}

func notesOf(prefix string, texts []string) []plan.Note {
	notes := make([]plan.Note, len(texts))
	for i, text := range texts {
		notes[i].Text = prefix + text
	}
	return notes
}
