package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Buying is what the plugin logs once for each round of servers that waiting work gets.
const Buying = "buying servers for the work that waits"

// LeftAlone is what the agent logs each time that it finds a pool at the right size.
const LeftAlone = "skipping scaling, no action needed"

// Entry is one line of the agent's log, which holds the plugin's too.
type Entry struct {
	Time                   time.Time
	Level, Module, Message string
	Fields                 map[string]any
}

// FromPlugin is true of what the plugin logged.
func (e Entry) FromPlugin() bool { return strings.HasPrefix(e.Module, "external_plugin.") }

// Pairs returns the fields as key=value, but for those left out.
func (e Entry) Pairs(without ...string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(e.Fields)) {
		if !slices.Contains(without, key) {
			pairs = append(pairs, fmt.Sprintf("%s=%v", key, e.Fields[key]))
		}
	}
	return strings.Join(pairs, " ")
}

func (e Entry) String() string {
	// The agent repeats the whole policy in each of its lines.
	return fmt.Sprintf("%s [%s] %s: %s %s", e.Time.Format("15:04:05.000"), e.Level, e.Module, e.Message, e.Pairs("target_config", "policy_id"))
}

// Log collects JSON lines from a process. The zero Log is ready.
type Log struct {
	mu      sync.Mutex
	partial []byte
	entries []Entry
}

func (l *Log) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, output...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(output), nil
		}
		l.entries, l.partial = append(l.entries, parseEntry(line)), rest
	}
}

func parseEntry(line []byte) Entry {
	entry := Entry{Time: time.Now()}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&entry.Fields) != nil {
		entry.Message = string(line)
		return entry
	}
	entry.Level, _ = entry.Fields["@level"].(string)
	entry.Module, _ = entry.Fields["@module"].(string)
	entry.Message, _ = entry.Fields["@message"].(string)
	maps.DeleteFunc(entry.Fields, func(key string, _ any) bool { return strings.HasPrefix(key, "@") || key == "timestamp" })
	return entry
}

// Entries returns the log so far.
func (l *Log) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// Find returns the first entry that holds all the words.
func (l *Log) Find(words ...string) (Entry, bool) {
	for _, entry := range l.Entries() {
		line := entry.String()
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return entry, true
		}
	}
	return Entry{}, false
}

// Count returns how many entries have exactly this message.
func (l *Log) Count(message string) int {
	return len(slices.DeleteFunc(l.Entries(), func(entry Entry) bool { return entry.Message != message }))
}

// String leaves out the agent's debugging, and each line that only repeats one of the few before it.
func (l *Log) String() string {
	const lookBack = 4
	var text strings.Builder
	var shown []string
	for _, entry := range l.Entries() {
		untimed := entry
		untimed.Time = time.Time{}
		line := untimed.String()
		if (entry.Level != "debug" || entry.FromPlugin()) && !slices.Contains(shown[max(0, len(shown)-lookBack):], line) {
			shown = append(shown, line)
			fmt.Fprintln(&text, entry)
		}
	}
	return text.String()
}
