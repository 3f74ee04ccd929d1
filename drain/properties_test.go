package drain_test

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

func TestPropertiesReadAsTheirMap(t *testing.T) {
	keys := []string{"", "a", "kernel.name", "unique", "unique.", "unique.hostname", "unique.network.ip-address", "unique_id", "Unique.x", "zone"}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		values := map[string]string{}
		for range rng.IntN(len(keys)) {
			values[keys[rng.IntN(len(keys))]] = strings.Repeat("x", rng.IntN(3))
		}
		properties := drain.NewProperties(values)
		for _, key := range keys {
			want, isSet := values[key]
			if got, found := properties.Lookup(key); got != want || found != isSet {
				t.Fatalf("%q in %v is %q, %t", key, values, got, found)
			}
		}
		if got := properties.Map(); !maps.Equal(got, values) {
			t.Fatalf("%v has become %v", values, got)
		}
	}
}
