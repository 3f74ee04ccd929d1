// Package setting turns a map of strings into typed values, by a table of keys.
// The core and each cloud driver contribute rows; plugin/config joins them.
package setting

import (
	"maps"
	"slices"
	"strings"
)

// Key is one row of a table. Its Field points at the value that it fills.
type Key struct {
	Name     string
	Aliases  []string
	Field    Field
	Default  string // parsed like a user's value when the key is absent or blank
	Doc      string // one or two sentences, for the manual
	Idea     Idea
	Required bool
	Secret   bool // the value is never quoted
}

// Idea links keys that mean the same, so that an error can name another cloud's equivalent, and one mistake gives one error.
type Idea string

// The ideas that the clouds spell differently.
const (
	IdeaZones     Idea = "zones"
	IdeaSize      Idea = "size"
	IdeaImageName Idea = "image name"
	IdeaImageID   Idea = "image ID"
	IdeaNetworks  Idea = "networks"
	IdeaLabels    Idea = "labels"
	IdeaSSHKey    Idea = "SSH key"
	IdeaDisk      Idea = "disk"
	IdeaPublicIP  Idea = "public IP"
	IdeaSpread    Idea = "spread"
	IdeaEndpoint  Idea = "endpoint"
	IdeaIdentity  Idea = "identity"
	IdeaSecret    Idea = "secret"
)

// Spellings returns the key's name and its aliases.
func (k Key) Spellings() []string { return append([]string{k.Name}, k.Aliases...) }

// Parse fills each key's field from raw. It also returns the names in raw that no key claims, sorted.
func Parse(keys []Key, raw map[string]string, separator string) (problems Problems, unknown []string) {
	unclaimed := maps.Clone(raw)
	for _, key := range keys {
		name, text := key.Name, ""
		for _, spelling := range key.Spellings() {
			delete(unclaimed, spelling)
			switch value := Clean(raw[spelling]); {
			case value == "":
			case text == "":
				name, text = spelling, value
			case value != text:
				problems.Errorf(spelling, key.shown(value), "it contradicts %s; keep one of the two", name)
			}
		}
		if key.Field.verbatim && text != "" {
			text = raw[name]
		}
		if text == "" {
			text = key.Default
		}
		if text == "" {
			if key.Required {
				problems.Errorf(name, "", "it is required; add it. %s", key.Doc)
			}
			continue
		}
		if err := key.Field.set(text, separator); err != nil {
			_, warning := err.(Warning) //nolint:errorlint // fields return it unwrapped
			problems = append(problems, Problem{Key: name, Value: key.shown(text), Fix: err.Error(), Warning: warning})
		}
	}
	return problems, slices.Sorted(maps.Keys(unclaimed))
}

func (k Key) shown(value string) string {
	if k.Secret {
		return "(hidden)"
	}
	return value
}

// Clean drops what editors leave around a value: white space and a byte-order mark.
func Clean(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(text), "\uFEFF"))
}
