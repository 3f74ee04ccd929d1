package setting

import "strings"

// Protects reports whether one pair of metadata is the given switch, in any case, and is on. Only a clear no
// turns it off: a slip of the pen must not cost someone their work.
func Protects(name, key, value string) bool {
	if !strings.EqualFold(strings.TrimSpace(key), name) {
		return false
	}
	on, legible := ParseBool(value)
	return on || !legible || Clean(value) == ""
}
