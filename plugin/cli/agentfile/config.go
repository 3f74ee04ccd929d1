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
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// loadConfig merges as the agent does: first a directory's files with each other, then path after path over the defaults.
func (f *Files) loadConfig(paths []string) *config.Agent {
	merged, err := config.Default()
	if err != nil {
		f.unreadable(".", err)
		return &config.Agent{Nomad: &config.Nomad{}, Policy: &config.Policy{}, PolicyEval: &config.PolicyEval{}}
	}
	merged.Targets = nil                                              // the one default is for jobs
	merged.PolicyEval.Workers = maps.Clone(merged.PolicyEval.Workers) // merging writes to the agent's global
	for _, path := range paths {
		ofPath := f.loadPath(path)
		if ofPath == nil {
			continue
		}
		if err := ofPath.Validate(); err != nil {
			f.errorf(path, refused+"%s", oneLine(err))
		}
		merged = merged.Merge(ofPath)
	}
	return merged
}

func (f *Files) loadPath(path string) (merged *config.Agent) {
	for _, name := range f.list(path) {
		agent := f.decodeConfig(name)
		if agent == nil {
			continue
		}
		if merged != nil && merged.PolicyEval != nil && merged.PolicyEval.Workers == nil && agent.PolicyEval != nil && len(agent.PolicyEval.Workers) > 0 {
			f.errorf(name, "the agent would crash on these workers, as an earlier file of the directory has a policy_eval block without any; keep one block")
			merged.PolicyEval.Workers = map[string]int{}
		}
		merged = merged.Merge(agent)
	}
	return merged
}

// decodeConfig leaves the verdict on a file to the agent's own loader.
func (f *Files) decodeConfig(path string) *config.Agent {
	reported := len(f.Problems)
	body := f.parse(path)
	if body == nil {
		return nil
	}
	agent, err := config.Load(path)
	if err != nil {
		agent = f.explainRefusal(path, body)
		if len(f.Problems) == reported {
			f.errorf(path, refused+"start the agent with it to see why")
		}
	}
	if agent != nil {
		agent.Targets = f.lastOfEachName(path, sdk.PluginTypeTarget, agent.Targets)
		agent.APMs = f.lastOfEachName(path, sdk.PluginTypeAPM, agent.APMs)
		agent.Strategies = f.lastOfEachName(path, sdk.PluginTypeStrategy, agent.Strategies)
	}
	return agent
}

// explainRefusal decodes the file again, since the loader's errors quote values. It returns what can still be checked.
func (f *Files) explainRefusal(path string, body hcl.Body) *config.Agent {
	var agent config.Agent
	diagnostics := gohcl.DecodeBody(body, nil, &agent)
	if namespace, ok := singleNamespace(body); ok {
		diagnostics = slices.DeleteFunc(diagnostics, func(d *hcl.Diagnostic) bool { return d.Subject != nil && d.Subject.Overlaps(namespace) })
	}
	if f.report(path, diagnostics) {
		return nil
	}
	f.checkDurations(path, reflect.ValueOf(agent))
	agent.PolicyEval = nil // only the loader fills it in whole
	return &agent
}

func (f *Files) lastOfEachName(path, kind string, blocks []*config.Plugin) []*config.Plugin {
	last := map[string]*config.Plugin{}
	for _, block := range blocks {
		if last[block.Name] != nil {
			f.warnf(path, "two %s blocks are named %q, and the agent uses the last; keep one", kind, block.Name)
		}
		last[block.Name] = block
	}
	return slices.Collect(maps.Values(last))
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
