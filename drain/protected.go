package drain

import (
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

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

// mayInterrupt goes by the first meta that has MetaMayInterrupt, in any case. Only a clear yes is consent.
func mayInterrupt(metas ...protection) bool {
	for _, meta := range metas {
		set, consents := false, true
		for key, value := range meta {
			if strings.EqualFold(strings.TrimSpace(key), MetaMayInterrupt) {
				yes, _ := setting.ParseBool(value)
				set, consents = true, consents && yes
			}
		}
		if set {
			return consents
		}
	}
	return false
}
