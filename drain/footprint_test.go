package drain_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

func TestCoresAreSummedOverAllPhasesAndTheRestTakesTheLargest(t *testing.T) {
	const tasks = `[
		{"Lifecycle":{"Hook":"prestart"},"Resources":{"Cores":1,"MemoryMB":900}},
		{"Lifecycle":{"Hook":"prestart"},"Resources":{"CPU":700,"MemoryMB":100}},
		{"Resources":{"Cores":2,"MemoryMB":300}},
		{"Resources":{"CPU":200,"MemoryMB":300}},
		{"Lifecycle":{"Hook":"poststop"},"Resources":{"Cores":4,"MemoryMB":10}}]`
	job, err := always(t, `{"ID":"a","TaskGroups":[{"Name":"g","Tasks":`+tasks+`}]}`).Job(t.Context(), drain.JobKey{ID: "a"})
	must(t, err)
	if got := job.Groups["g"]; got.Cores != 7 || got.Resources != (drain.Resources{CPU: 700, MemoryMB: 1000}) {
		t.Errorf("got %d cores and %+v, want 7, 700 MHz and 1000 MB", got.Cores, got.Resources)
	}
}
