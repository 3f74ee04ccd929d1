package sizelist

import (
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

func size(name string, cpus, memory, devices int, unusable string) Size {
	return Size{Named: setting.Named{ID: "id-" + name, Name: name}, CPUs: cpus, MemoryMB: memory, Devices: devices, Unusable: unusable}
}

var catalog = []Size{
	size("a.10", 10, 8, 0, ""), size("a.gpu2", 1, 1, 2, ""), size("a.2m", 2, 8, 0, ""), size("a.2", 2, 4, 0, ""), size("a.gpu1", 4, 1, 1, ""),
	size("a.off", 1, 1, 0, "is disabled"), size("b*", 9, 1, 0, ""), size("b/1", 1, 1, 0, ""), size("c[", 1, 1, 0, ""),
}

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"a.*":             "a.2 a.2m a.10 a.gpu1 a.gpu2",
		"A.?,a.[0-9]?":    "a.2 a.2m a.10",
		"a.2*,a.*,a.2*":   "a.2 a.2m a.10 a.gpu1 a.gpu2",
		"a.[12]*,id-a.2":  "a.2m a.10 a.2",
		"a.10,a.1*,A.10":  "a.10",
		"b*":              "b*",
		"b?*":             "b/1 b*",
		"c[":              "c[",
		"a.g*,a.2,b/1":    "a.2 b/1 a.gpu1 a.gpu2",
		"a.gpu2,a.g*,a.2": "a.gpu2 a.2 a.gpu1",
		"a.g*,a.2,a.gpu2": "a.2 a.gpu1 a.gpu2",
		"a.gpu*,a.gpu1":   "a.gpu2 a.gpu1",
		"a.off,a.[o2]*":   "a.off a.2 a.2m",
		"x*":              `sizes = "x*": the pattern matches no flavor; it must match a whole name, and the nearest are b*, c[, a.2, b/1, a.10`,
		"a.o*":            `sizes = "a.o*": no flavor that the pattern matches can be used: the largest, a.off, is disabled; fix that, or the pattern`,
		"a.[":             `sizes = "a.[": it is neither a name nor a pattern; close each "[", or write "\[" for the character`,
	} {
		entries, problems := Expand("sizes", "flavor", strings.Split(list, ","), catalog)
		var got []string
		for _, entry := range entries {
			got = append(got, entry.Name)
		}
		for _, problem := range problems {
			got = append(got, problem.Error())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gave %q, want %s", list, got, want)
		}
	}
}
