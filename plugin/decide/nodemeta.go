package decide

import (
	"maps"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// MetaChore is a change to a node's dynamic metadata. A nil value unsets its key.
type MetaChore struct {
	*state.Server
	Changes map[string]*string
}

// RetirementTags returns the metadata that tells of a removal in the given state.
func RetirementTags(state string, reason state.Reason, pool string) map[string]*string {
	return map[string]*string{drain.MetaState: &state, drain.MetaReason: new(string(reason)), drain.MetaPool: &pool}
}

// NoRetirementTags returns the change that takes RetirementTags off again.
func NoRetirementTags() map[string]*string {
	return map[string]*string{drain.MetaState: nil, drain.MetaReason: nil, drain.MetaPool: nil}
}

// metaChanges brings a node that is not retiring in line with node_meta, and leaves other people's keys alone.
func metaChanges(p *state.Pool, s *state.Server) map[string]*string {
	if s.Node == nil || s.Node.Status != drain.Ready || s.PoweredOff() {
		return nil
	}
	meta, wanted := s.Node.Meta, p.Policy.NodeMeta
	changes := map[string]*string{}
	if meta.Get(drain.MetaPool) == p.Name {
		changes = NoRetirementTags()
	}
	owned := meta.Get(drain.MetaOwnedKeys)
	for _, key := range append(strings.FieldsFunc(owned, func(r rune) bool { return r == ',' }), wanted.Unset...) {
		_, kept := wanted.Set[key]
		if _, present := meta.Lookup(key); present && !kept {
			changes[key] = nil
		}
	}
	for key, value := range wanted.Set {
		if has, present := meta.Lookup(key); !present || has != value {
			changes[key] = &value
		}
	}
	switch keys := strings.Join(slices.Sorted(maps.Keys(wanted.Set)), ","); keys {
	case owned:
	case "":
		changes[drain.MetaOwnedKeys] = nil
	default:
		changes[drain.MetaOwnedKeys] = &keys
	}
	return changes
}
