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
		{imports("./plugin/cli", "./plugin/loop"), ""},
		{imports("./plugin/decide", "./plugin/decide/fit"), ""},
		{imports("./drain", "./internal/async"), ""},
		{imports("./internal/test/novasim", "./internal/test/cloudtest"), ""},
		{imports("./cloud/openstack", gophercloud), ""},
		{imports("./examples/demo", "./internal/test/novasim"), ""},
		{inTest("./plugin", "./internal/test/exosim"), ""},
		{inTest("./plugin/decide/fit", "github.com/hashicorp/nomad/api"), ""},

		{imports("./plugin/decide", "./plugin/loop"), "one way"},
		{imports("./plugin/loop", "./plugin"), "one way"},
		{imports("./plugin", "./plugin/cli"), "one way"},
		{imports("./cloud/userdata", "./plugin/config"), "one way"},
		{imports("./internal/async", "./plugin/state"), "one way"},
		{imports("./plugin/state", "./plugin/decide"), "one way"},
		{imports("./plugin/decide/pack", "./plugin/decide"), "one way"},
		{imports("./cloud", "./drain"), "never import each other"},
		{inTest("./drain", "./cloud/userdata"), "never import each other"},
		{imports("./plugin/cli", "./cloud/openstack"), "only main"},
		{imports("./cloud/exoscale", "./cloud/openstack"), "only main"},
		{imports("./cloud/transport", gophercloud), "stays inside ./cloud/openstack"},
		{inTest("./e2e", "github.com/exoscale/egoscale/v3"), "stays inside ./cloud/exoscale"},
		{imports("./plugin/loop", "github.com/hashicorp/nomad/api"), "stays inside ./drain"},
		{imports("./cloud/openstack", "./internal/test/novasim"), "only tests"},
		{imports("./plugin/cli", "./internal/test/harness"), "only tests"},
		{pkg{path: ".", deps: []string{"fmt", "./internal/test/nomadtest"}}, "in the binary"},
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
