package agentfile

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/nomad-autoscaler/agent/config"
	"github.com/hashicorp/nomad-autoscaler/plugins"
)

// loadConfig merges as the agent does: first a directory's files with each other, then path after path.
// The result holds only the blocks that bear on a target.
func (f *Files) loadConfig(paths []string) *config.Agent {
	merged := &config.Agent{Nomad: &config.Nomad{}, Policy: &config.Policy{}}
	for _, path := range paths {
		var ofPath *config.Agent
		for _, name := range f.list(path) {
			if agent := f.decodeConfig(name); agent != nil {
				ofPath = ofPath.Merge(&config.Agent{Nomad: agent.Nomad, Policy: agent.Policy, Targets: agent.Targets})
			}
		}
		if ofPath != nil {
			merged = merged.Merge(ofPath)
		}
	}
	return merged
}

func (f *Files) decodeConfig(path string) *config.Agent {
	body := f.parse(path)
	if body == nil {
		return nil
	}
	var agent config.Agent
	diagnostics := gohcl.DecodeBody(body, nil, &agent)
	if namespace, ok := singleNamespace(body); ok {
		diagnostics = slices.DeleteFunc(diagnostics, func(d *hcl.Diagnostic) bool { return d.Subject != nil && d.Subject.Overlaps(namespace) })
	}
	if f.report(path, diagnostics) {
		return nil
	}
	f.checkDurations(path, reflect.ValueOf(agent))
	if err := agent.Validate(); err != nil {
		f.errorf(path, refused+"%s", oneLine(err))
	}
	// Within one file, the last block of a name replaces the others.
	last := map[string]*config.Plugin{}
	for _, target := range agent.Targets {
		if last[target.Name] != nil {
			f.warnf(path, "two target blocks are named %q, and the agent uses the last; keep one", target.Name)
		}
		last[target.Name] = target
	}
	agent.Targets = slices.Collect(maps.Values(last))
	return &agent
}

// singleNamespace finds a namespace that is text. The agent takes that, though its type asks for a list.
func singleNamespace(body hcl.Body) (hcl.Range, bool) {
	top, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "nomad"}}})
	for _, block := range top.Blocks {
		nomad, _, _ := block.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "namespace"}}})
		if namespace := nomad.Attributes["namespace"]; namespace != nil {
			return namespace.Expr.Range(), !gohcl.DecodeExpression(namespace.Expr, nil, new(string)).HasErrors()
		}
	}
	return hcl.Range{}, false
}

func bareTargets(drivers []string) []*config.Plugin {
	targets := make([]*config.Plugin, len(drivers))
	for i, driver := range drivers {
		targets[i] = &config.Plugin{Name: driver, Driver: driver}
	}
	return targets
}

func (f *Files) addTarget(block *config.Plugin, nomad *config.Nomad, getenv func(string) string) {
	target := Target{Name: block.Name, Driver: block.Driver, Config: map[string]string{}}
	maps.Copy(target.Config, block.Config)
	inherit := true
	if text, set := target.Config[plugins.ConfigKeyNomadConfigInherit]; set {
		var err error
		if inherit, err = strconv.ParseBool(text); err != nil {
			f.warnf("target "+block.Name, "the agent takes %s = %.40q as false; write true or false", plugins.ConfigKeyNomadConfigInherit, text)
		}
	}
	for key, value := range inherited(nomad, getenv) {
		if inherit && value != "" && target.Config[key] == "" {
			target.Config[key] = value
		}
	}
	f.Targets = append(f.Targets, target)
}

// inherited returns the keys that the agent adds to a target's config. The SDK's own function for it reads
// the process's environment, and not the one that we are given.
func inherited(nomad *config.Nomad, getenv func(string) string) map[string]string {
	keys := map[string]string{
		"nomad_address":         cmp.Or(nomad.Address, getenv("NOMAD_ADDR"), "http://127.0.0.1:4646"),
		"nomad_region":          cmp.Or(nomad.Region, getenv("NOMAD_REGION")),
		"nomad_token":           cmp.Or(nomad.Token, getenv("NOMAD_TOKEN")),
		"nomad_http-auth":       cmp.Or(nomad.HTTPAuth, getenv("NOMAD_HTTP_AUTH")),
		"nomad_ca-cert":         cmp.Or(nomad.CACert, getenv("NOMAD_CACERT")),
		"nomad_ca-path":         cmp.Or(nomad.CAPath, getenv("NOMAD_CAPATH")),
		"nomad_client-cert":     cmp.Or(nomad.ClientCert, getenv("NOMAD_CLIENT_CERT")),
		"nomad_client-key":      cmp.Or(nomad.ClientKey, getenv("NOMAD_CLIENT_KEY")),
		"nomad_tls-server-name": cmp.Or(nomad.TLSServerName, getenv("NOMAD_TLS_SERVER_NAME")),
	}
	if skip, _ := strconv.ParseBool(getenv("NOMAD_SKIP_VERIFY")); skip || nomad.SkipVerify {
		keys["nomad_skip-verify"] = "true"
	}
	return keys
}

// policyDir returns the directory whose policies the agent would read, if any.
func (f *Files) policyDir(policy *config.Policy) []string {
	if policy.Dir == "" {
		return nil
	}
	for _, source := range policy.Sources {
		if source.Name == "file" && source.Enabled != nil && !*source.Enabled {
			f.warnf(policy.Dir, `the agent does not read it, because its policy source "file" is disabled`)
		}
	}
	return []string{policy.Dir}
}
