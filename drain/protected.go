package drain

import "strings"

// IsProtected judges the value of MetaProtected, wherever it is set. Only a clear no leaves it unprotected: a
// typing error must not cost someone their work.
func IsProtected(value string, set bool) bool {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "false", "f", "no", "n", "off", "0":
		return false
	}
	return set
}

// Protected is true if this metadata has MetaProtected, in any case, with a value that IsProtected.
func (p Properties) Protected() bool {
	for _, handle := range p.sorted {
		if pair := handle.Value(); protects(pair.key, pair.value) {
			return true
		}
	}
	return false
}

func protects(key, value string) bool {
	return strings.EqualFold(strings.TrimSpace(key), MetaProtected) && IsProtected(value, true)
}

// protection is a job's, group's or task's meta.
type protection map[string]string

func (meta protection) set() bool {
	for key, value := range meta {
		if protects(key, value) {
			return true
		}
	}
	return false
}
