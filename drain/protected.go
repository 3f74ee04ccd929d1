package drain

import "github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"

// Protected is true if this metadata has MetaProtected, in any case, with any value but a clear no.
func (p Properties) Protected() bool {
	for _, handle := range p.shared {
		if pair := handle.Value(); protects(pair.key, pair.value) {
			return true
		}
	}
	return false
}

func protects(key, value string) bool {
	return setting.Protects(MetaProtected, key, value)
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
