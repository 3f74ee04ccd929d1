package nomadsim_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// TestVariablesParity needs no client. The real token gets the very rule that the error of the least one names.
func TestVariablesParity(t *testing.T) {
	t.Parallel()
	var simulated []string
	simulatedShapes := &shapes{seen: map[string]bool{}}
	simulate(t, func(t *testing.T, s *nomadsim.Sim) {
		config := s.Config()
		simulatedShapes.next, config.Transport = config.Transport, simulatedShapes
		s.SetToken(nomadsim.Token{NoVariables: true})
		simulated = useVariables(t, config, func(string) { s.SetToken(nomadsim.Token{}) })
	})
	t.Run("real", func(t *testing.T) {
		cluster := nomadtest.New(t, nomadtest.Options{ACL: true})
		grant := func(rules string) string {
			token, err := cluster.NewToken(t.Context(), "autoscaler", nomadtest.LeastPolicy+rules)
			if err != nil {
				t.Fatal(err)
			}
			return token
		}
		network := &http.Transport{}
		t.Cleanup(network.CloseIdleConnections)
		actualShapes := &shapes{next: network, seen: map[string]bool{}}
		config := drain.Config{Address: cluster.Address(), Token: grant(""), Transport: actualShapes}
		actual := useVariables(t, config, func(rule string) {
			grant(strings.Replace(rule, `path "pools/*"`, `path "nomad/*" { capabilities = ["write"] } path "pools/*"`, 1))
		})
		if diff := cmp.Diff(actual, simulated); diff != "" {
			t.Errorf("outcomes differ (-real +simulated):\n%s", diff)
		}
		if invented := simulatedShapes.notIn(actualShapes); len(invented) > 0 {
			t.Errorf("only the simulator sends:\n%s", strings.Join(invented, "\n"))
		}
	})
}

func useVariables(t *testing.T, config drain.Config, grant func(rule string)) (outcomes []string) {
	client, err := drain.New(config)
	if err != nil {
		t.Fatal(err)
	}
	const path = "pools/a~2Eb"
	put := func(path string, index uint64, value string) error {
		return client.PutVariable(t.Context(), drain.Variable{Path: path, Index: index, Items: map[string]string{"k": value}})
	}
	expect := func(what string, got, want error) {
		t.Helper()
		if !errors.Is(got, want) {
			t.Fatalf("%s: got %v, want %v", what, got, want)
		}
	}
	read := func(want string) uint64 {
		t.Helper()
		v, err := client.Variable(t.Context(), path)
		if err != nil || v.Path != path || v.Items["k"] != want || (v.Index == 0) != (want == "") {
			t.Fatalf("read %+v, %v; want %q", v, err, want)
		}
		return v.Index
	}

	expect("a write without the rule", put(path, 0, "x"), drain.ErrDenied)
	_, err = client.Variable(t.Context(), path)
	expect("a read without the rule", err, drain.ErrDenied)
	_, rule, _ := strings.Cut(err.Error(), "must have ")
	grant(rule)
	expect("seeing work with the rule", client.CanSeeWork(t.Context()), nil)

	read("")
	expect("changing one that does not exist", put(path, 7, "x"), drain.ErrChanged)
	expect("creating", put(path, 0, "one"), nil)
	expect("creating again", put(path, 0, "x"), drain.ErrChanged)
	first := read("one")
	expect("changing", put(path, first, "<two>"), nil)
	expect("changing from an old read", put(path, first, "x"), drain.ErrChanged)
	second := read("<two>")

	full := strings.Repeat("x", drain.MaxVariableSize-len("k"))
	if err := put(path, second, full+"x"); err == nil {
		t.Error("a variable over the limit was taken")
	} else {
		outcomes = append(outcomes, err.Error())
	}
	expect("filling it", put(path, second, full), nil)

	longest := "pools/" + strings.Repeat("x", drain.MaxVariablePath-len("pools/"))
	expect("the longest path", put(longest, 0, "x"), nil)
	outcomes = append(outcomes, fmt.Sprint(put(longest+"x", 0, "x")))
	for _, folder := range []string{"pools/A-z_0~", "pools/a.b", "pools/a:b", "pools/é", "nomad", "nomad/pools", "nomad/jobs", "nomad/jobs/a"} {
		if taken, allowed := put(folder+"/p", 0, "x") == nil, drain.CheckVariableFolder(folder) == nil; taken != allowed {
			t.Errorf("under %s, Nomad takes a variable: %t; CheckVariableFolder allows it: %t", folder, taken, allowed)
		}
	}
	return outcomes
}
