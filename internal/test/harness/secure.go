package harness

import (
	"context"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// SecureNomad is the cluster that the examples are written for.
var SecureNomad = nomadtest.Options{ACL: true, TLS: true, StrictIntroduction: true}

// SecureExamplePolicy is ExamplePolicy with the example's introduction tokens, which an older Nomad cannot make.
func (c *Cloud) SecureExamplePolicy() *Policy {
	return ParsePolicy(c.Example("policies/workers.hcl")).Unset("security_groups", "template_visibility").Set(c.Policy())
}

// LogIn gives the agent what the manual says to: a token with the example's rules, its own certificate, and the nodes'.
func (o *AgentOptions) LogIn(ctx context.Context, nomad *nomadtest.Cluster) (err error) {
	o.Env = append(append(o.Env, nomad.TLSEnv()...), NodeEnv(new(nomad.ClientCertificate()))...)
	o.NomadAddress = nomad.Address()
	o.NomadToken, err = nomad.NewToken(ctx, "autoscaler", examples.Read("nomad/acl-policy.hcl"))
	return err
}

// TemplateDir returns the template_dir of the first target that has one, or else ".".
func (c *AgentConfig) TemplateDir() string {
	for _, target := range blocks(c.file.Body(), "target") {
		attribute := target.Body().GetAttribute("config")
		if attribute == nil {
			continue
		}
		expression := must(hclsyntax.ParseExpression(attribute.Expr().BuildTokens(nil).Bytes(), "config", hcl.InitialPos))
		if dir, found := must(expression.Value(nil)).AsValueMap()["template_dir"]; found {
			return dir.AsString()
		}
	}
	return "."
}
