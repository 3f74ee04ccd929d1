package main

import (
	"strings"
	"testing"
)

func TestRules(t *testing.T) {
	imports := func(from, to string) pkg { return pkg{path: from, imports: []string{to}} }
	inTest := func(from, to string) pkg { return pkg{path: from, testImports: []string{to}} }
	const gophercloud = "github.com/gophercloud/gophercloud/v2"
	for _, test := range []struct {
		pkg  pkg
		want string // "" if it is allowed
	}{
		{imports(".", "./cloud/exoscale"), ""},
		{imports("./cli", "./plugin/pool"), ""},
		{imports("./plugin/plan", "./plugin/plan/fit"), ""},
		{imports("./drain", "./internal/guard"), ""},
		{imports("./cloud/openstack/novasim", "./cloud/cloudtest"), ""},
		{imports("./cloud/openstack", gophercloud), ""},
		{imports("./examples/demo", "./cloud/openstack/novasim"), ""},
		{inTest("./plugin", "./cloud/exoscale/exosim"), ""},
		{inTest("./plugin/plan/fit", "github.com/hashicorp/nomad/api"), ""},

		{imports("./plugin/plan", "./plugin/pool"), "one way"},
		{imports("./plugin/pool", "./plugin"), "one way"},
		{imports("./plugin", "./cli"), "one way"},
		{imports("./cloud/userdata", "./plugin/config"), "one way"},
		{imports("./internal/sim", "./cloud"), "one way"},
		{imports("./cloud", "./drain"), "never import each other"},
		{inTest("./drain", "./cloud/cloudtest"), "never import each other"},
		{imports("./cli", "./cloud/openstack"), "only main"},
		{imports("./cloud/exoscale", "./cloud/openstack"), "only main"},
		{imports("./cloud/transport", gophercloud), "stays inside ./cloud/openstack"},
		{inTest("./e2e", "github.com/exoscale/egoscale/v3"), "stays inside ./cloud/exoscale"},
		{imports("./plugin/pool", "github.com/hashicorp/nomad/api"), "stays inside ./drain"},
		{imports("./cloud/openstack", "./cloud/openstack/novasim"), "only tests"},
		{imports("./cli", "./e2e/harness"), "only tests"},
		{pkg{path: ".", deps: []string{"fmt", "./drain/nomadtest"}}, "in the binary"},
		{pkg{path: ".", deps: []string{"net/http/httptest"}}, "in the binary"},
		{imports("./plugin", "testing"), "only tests"},
		{pkg{path: "./extras"}, "no layer"},
	} {
		got := strings.Join(check([]pkg{test.pkg}), "\n")
		if (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %q, want %q", test.pkg, got, test.want)
		}
	}
}
