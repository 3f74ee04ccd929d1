package harness

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// AgentConfig is an agent's config file, to be adjusted.
type AgentConfig struct{ file *hclwrite.File }

// ParseAgentConfig panics unless the text is HCL.
func ParseAgentConfig(text string) *AgentConfig { return &AgentConfig{parse(text)} }

// Target adds keys to the driver's target block, and the block if there is none.
func (c *AgentConfig) Target(driver string, keys map[string]string) *AgentConfig {
	return c.plugin("target", driver, keys)
}

const demandAPM = "nomad-demand"

// Demand adds the APM that sizes pools from the work.
func (c *AgentConfig) Demand() *AgentConfig { return c.plugin("apm", demandAPM, nil) }

func (c *AgentConfig) plugin(kind, driver string, keys map[string]string) *AgentConfig {
	block := c.file.Body().FirstMatchingBlock(kind, []string{driver})
	if block == nil {
		block = c.file.Body().AppendNewBlock(kind, []string{driver})
		block.Body().SetAttributeValue("driver", cty.StringVal(driver))
	}
	config := map[string]cty.Value{}
	if old := block.Body().GetAttribute("config"); old != nil {
		expression := must(hclsyntax.ParseExpression(old.Expr().BuildTokens(nil).Bytes(), "config", hcl.InitialPos))
		maps.Copy(config, must(expression.Value(nil)).AsValueMap())
	}
	for key, value := range keys {
		config[key] = cty.StringVal(value)
	}
	block.Body().SetAttributeValue("config", cty.ObjectVal(config))
	return c
}

func (c *AgentConfig) String() string { return string(c.file.Bytes()) }

// Policy is a file with one scaling policy, to be adjusted.
type Policy struct {
	file                    *hclwrite.File
	scaling, policy, target *hclwrite.Body
}

// ParsePolicy panics unless the text is a policy. It takes the cooldown away, and has the policy evaluated often.
func ParsePolicy(text string) *Policy {
	p := &Policy{file: parse(text)}
	p.scaling = blocks(p.file.Body(), "scaling")[0].Body()
	p.policy = blocks(p.scaling, "policy")[0].Body()
	p.target = blocks(p.policy, "target")[0].Body()
	return p.Pace(2*time.Second, time.Millisecond)
}

// Pace sets the evaluation interval and the cooldown.
func (p *Policy) Pace(interval, cooldown time.Duration) *Policy {
	p.policy.SetAttributeValue("evaluation_interval", cty.StringVal(interval.String()))
	p.policy.SetAttributeValue("cooldown", cty.StringVal(cooldown.String()))
	return p
}

// Set sets keys of the target block.
func (p *Policy) Set(keys map[string]string) *Policy {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		p.target.SetAttributeValue(key, cty.StringVal(keys[key]))
	}
	return p
}

// Unset removes keys of the target block.
func (p *Policy) Unset(keys ...string) *Policy {
	for _, key := range keys {
		p.target.RemoveAttribute(key)
	}
	return p
}

// FollowDial replaces the checks and the floor, so that the pool has the size that a Dial says.
// A pool that was sized by demand waits for its nodes instead, as that of the percentage example does.
func (p *Policy) FollowDial() *Policy {
	if p.target.GetAttribute("size_by_demand") != nil {
		p.Unset("size_by_demand", "scale_in_after").Set(map[string]string{"wait_for_join": "true"})
		p.policy.RemoveAttribute("on_check_error")
	}
	return p.follow(dialAPM, "wanted")
}

// FollowDemand is FollowDial for a pool of this name that is sized from the work.
func (p *Policy) FollowDemand(pool string, scaleInAfter time.Duration) *Policy {
	keys := map[string]string{"size_by_demand": "true", "scale_in_after": scaleInAfter.String()}
	return p.follow(demandAPM, pool).Set(keys).Unset("wait_for_join")
}

func (p *Policy) follow(source, query string) *Policy {
	for _, check := range blocks(p.policy, "check") {
		p.policy.RemoveBlock(check)
	}
	check := p.policy.AppendNewBlock("check", []string{"size"}).Body()
	check.SetAttributeValue("source", cty.StringVal(source))
	check.SetAttributeValue("query", cty.StringVal(query))
	check.AppendNewBlock("strategy", []string{"pass-through"})
	p.scaling.SetAttributeValue("min", cty.Zero)
	return p.Unset("min_size")
}

// Max sets the most servers that the agent asks for.
func (p *Policy) Max(count int) *Policy {
	p.scaling.SetAttributeValue("max", cty.NumberIntVal(int64(count)))
	return p
}

func (p *Policy) String() string { return string(p.file.Bytes()) }

func parse(text string) *hclwrite.File {
	return must(hclwrite.ParseConfig([]byte(text), "harness.hcl", hcl.InitialPos))
}

func blocks(body *hclwrite.Body, kind string) []*hclwrite.Block {
	return slices.DeleteFunc(body.Blocks(), func(block *hclwrite.Block) bool { return block.Type() != kind })
}

func must[T any](value T, diagnostics hcl.Diagnostics) T {
	if diagnostics.HasErrors() {
		panic(diagnostics)
	}
	return value
}
