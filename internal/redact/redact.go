// Package redact makes text safe to show: one plain line, without any secret that the process is known to hold.
// The parts that handle secrets tell a Filter of them, and logs, errors and the command line's output pass through it.
package redact

import (
	"strings"
	"sync"
	"unicode"
)

const (
	hidden = "(hidden)"
	// telling is how much of a kept secret's start is hidden by itself. Noted ones, such as lines of a script, begin with common words.
	telling = 12
)

// Filter knows the secrets of one process. The zero Filter is ready, and a nil one knows of none.
type Filter struct {
	mu    sync.RWMutex
	kept  secrets
	noted recentSecrets
	// sent is hidden only in a cloud's words, since it holds names that our own messages need.
	sent   recentSecrets
	public map[string]bool
}

// Keep adds secrets for good, such as those of the config.
func (f *Filter) Keep(values ...string) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, value := range values {
		f.kept.add(value, shortestWord)
	}
}

// Note adds secrets that are in use. They are forgotten once thousands of others have been noted since.
func (f *Filter) Note(values ...string) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, value := range values {
		f.noted.add(value, shortest)
	}
}

// Allow adds text that is no secret, so that a template which reads a pool's name from the environment does not hide it.
func (f *Filter) Allow(values ...string) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.public == nil {
		f.public = map[string]bool{}
	}
	for _, value := range values {
		f.public[value] = true
	}
}

// Clean returns the text as one plain line, without secrets. Joined errors stay apart.
func (f *Filter) Clean(text string) string {
	if f != nil {
		f.mu.RLock()
		defer f.mu.RUnlock()
		text = f.hide(text, func(at int) int {
			return max(f.kept.lengthAt(text, at, cut{enough: telling}), f.noted.lengthAt(text, at, cut{}))
		})
	}
	return OneLine(strings.ReplaceAll(text, "\n", "; "))
}

// hide takes the length of the secret at each place of the text. It needs the lock.
func (f *Filter) hide(text string, lengthAt func(at int) int) string {
	var shown strings.Builder
	done := 0 // what comes before it has been written, or hidden
	for i := range len(text) {
		end := i + lengthAt(i)
		if end <= max(i, done) || f.isPublic(text[i:end]) {
			continue
		}
		if i >= done { // otherwise it overlaps the last, and shares its mark
			shown.WriteString(text[done:i] + hidden)
		}
		done = end
	}
	return shown.String() + text[done:]
}

func (f *Filter) isPublic(text string) bool {
	for value := range f.public {
		if strings.Contains(value, text) {
			return true
		}
	}
	return false
}

// OneLine keeps a name from the cloud or from Nomad from forging a line or moving the cursor.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}
