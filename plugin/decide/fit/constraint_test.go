package fit_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

var constraintMeta = map[string]string{
	"rack": "r12", "twin": "r12", "cores": "16", "load": "2.5", "tags": "ssd, fast,eu", "release": "1.4.2", "beta": "1.5.0-beta.1",
}

// constraintCases hold for a node named "target" in datacenter "eu-1", with constraintMeta.
var constraintCases = []struct {
	attribute, operator, value string
	want                       bool
}{
	{"${meta.rack}", "=", "r12", true},
	{"${meta.rack}", "==", "R12", false},
	{"${meta.rack}", "is", "${meta.twin}", true},
	{"${meta.absent}", "=", "${meta.missing}", false},
	{"${meta.rack}", "!=", "r12", false},
	{"${meta.absent}", "not", "r12", true},
	{"${meta.absent}", "!=", "${meta.missing}", false},
	{"${meta.rack}", "is_set", "", true},
	{"${meta.absent}", "is_set", "", false},
	{"${meta.absent}", "is_not_set", "", true},
	{"${attr.kernel.name}", "is_not_set", "", false},
	{"${node.unique.name}", "=", "target", true},
	{"${node.unique.id}", "is_set", "", true},
	{"${node.datacenter}", "=", "eu-1", true},
	{"${node.pool}", "=", "default", true},
	{"${node.class}", "is_set", "", true},
	{"${meta.cores}", ">", "8", true},
	{"${meta.cores}", ">", "16", false},
	{"${meta.cores}", ">=", "16", true},
	{"${meta.load}", "<", "10", true},
	{"${meta.rack}", "<=", "r2", true},
	{"${meta.absent}", "<", "1", false},
	{"${meta.rack}", "regexp", "1[0-9]", true},
	{"${meta.rack}", "regexp", "^1", false},
	{"${meta.tags}", "set_contains", "eu ,fast", true},
	{"${meta.tags}", "set_contains_all", "ssd,us", false},
	{"${meta.tags}", "set_contains_any", "us,ssd", true},
	{"${meta.tags}", "set_contains_any", "us,ss", false},
	{"${meta.release}", "version", ">= 1.2, < 1.10", true},
	{"${meta.release}", "version", "~> 1.3.0", false},
	{"${meta.rack}", "version", ">= 0", false},
	{"${meta.beta}", "version", ">= 1.4.0", false},
	{"${meta.beta}", "semver", ">= 1.4.0", true},
	{"${meta.beta}", "semver", ">= 1.4.0, >=1.5.0", false},
	{"${meta.release}", "semver", "1.4.2", true},
	{"${meta.release}", "semver", "!= 1.4.2", false},
}

func TestConstraints(t *testing.T) {
	fits := func(c drain.Constraint, onJob bool) bool {
		return judgeMove(func(m move) {
			m.target.Meta = drain.NewProperties(constraintMeta)
			m.target.Attributes = drain.NewProperties(map[string]string{"kernel.name": "linux"})
			if onJob {
				m.job.Constraints = []drain.Constraint{c}
			} else {
				m.group.Constraints = []drain.Constraint{c}
			}
		}) == nil
	}
	for _, c := range constraintCases {
		constraint := drain.Constraint{Attribute: c.attribute, Operator: c.operator, Value: c.value}
		if onJob, onGroup := fits(constraint, true), fits(constraint, false); onJob != c.want || onGroup != c.want {
			t.Errorf("%v: got %t on the job and %t on the group, want %t", constraint, onJob, onGroup, c.want)
		}
	}
	if fits(drain.Constraint{Attribute: "${node.colour}", Operator: "is_set"}, true) {
		t.Error("a variable that Nomad does not have is set")
	}
	for operator, value := range map[string]string{"regexp": "(", "version": "newest", "semver": "~> 1.4", "resembles": "1.4.2"} {
		if malformed := (drain.Constraint{Attribute: "${meta.release}", Operator: operator, Value: value}); fits(malformed, true) {
			t.Errorf("%v fits, though it cannot be judged", malformed)
		}
	}
}
