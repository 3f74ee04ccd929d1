package drain

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unique"
)

// uniquePrefix is Nomad's mark on a key whose value differs from node to node.
const uniquePrefix = "unique."

// Properties is a node's attributes or metadata. Most pairs repeat from node to node, so each is stored once.
type Properties struct {
	// Both are sorted by key. own holds the pairs with the uniquePrefix, for which a handle would only cost more.
	shared []unique.Handle[property]
	own    []property
}

type property struct{ key, value string }

// NewProperties copies a map.
func NewProperties(values map[string]string) Properties {
	p := Properties{shared: make([]unique.Handle[property], 0, len(values))}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(key, uniquePrefix) {
			p.own = append(p.own, property{key, values[key]})
		} else {
			p.shared = append(p.shared, unique.Make(property{key, values[key]}))
		}
	}
	return p
}

// Lookup returns a key's value, and whether it is set.
func (p Properties) Lookup(key string) (string, bool) {
	if strings.HasPrefix(key, uniquePrefix) {
		return search(p.own, key, func(pair property) property { return pair })
	}
	return search(p.shared, key, unique.Handle[property].Value)
}

func search[T any](sorted []T, key string, pairOf func(T) property) (string, bool) {
	i, found := slices.BinarySearchFunc(sorted, key, func(item T, key string) int { return cmp.Compare(pairOf(item).key, key) })
	if !found {
		return "", false
	}
	return pairOf(sorted[i]).value, true
}

// Get returns a key's value, or "".
func (p Properties) Get(key string) string {
	value, _ := p.Lookup(key)
	return value
}

// Map returns a copy of them all.
func (p Properties) Map() map[string]string {
	values := make(map[string]string, len(p.shared)+len(p.own))
	for _, h := range p.shared {
		values[h.Value().key] = h.Value().value
	}
	for _, pair := range p.own {
		values[pair.key] = pair.value
	}
	return values
}

// MarshalJSON writes an object.
func (p Properties) MarshalJSON() ([]byte, error) { return json.Marshal(p.Map()) }

// UnmarshalJSON reads an object.
func (p *Properties) UnmarshalJSON(data []byte) error {
	var values map[string]string
	err := json.Unmarshal(data, &values)
	*p = NewProperties(values)
	return err
}
