package nomadsim

import (
	"maps"
	"regexp"
	"time"
)

var metaKey = regexp.MustCompile(`^[\pL_][\pL\pN_-]*(\.[\pL_][\pL\pN_-]*)*$`)

// SetMeta sets a key of a client's dynamic metadata, as `nomad node meta apply` does.
func (s *Sim) SetMeta(nodeID, key, value string) {
	s.withNode(nodeID, func(n *node) { s.applyMeta(n, map[string]*string{key: &value}) })
}

// UnsetMeta undoes SetMeta.
func (s *Sim) UnsetMeta(nodeID, key string) {
	s.withNode(nodeID, func(n *node) { s.applyMeta(n, map[string]*string{key: nil}) })
}

func (s *Sim) applyMeta(n *node, changes map[string]*string) {
	for key, value := range changes {
		if value == nil {
			delete(n.liveMeta, key)
		} else {
			n.liveMeta[key] = *value
		}
	}
	if n.metaPending {
		return
	}
	n.metaPending = true
	s.after(MetaDelay-time.Duration(n.createIndex%4+1)*time.Second, func() {
		n.metaPending = false
		s.publishMeta(n)
	})
}

func (s *Sim) publishMeta(n *node) {
	if n.reachable() && !maps.Equal(n.meta, n.liveMeta) {
		n.meta = maps.Clone(n.liveMeta)
		s.touch(n)
		s.placeOn(n)
	}
}
