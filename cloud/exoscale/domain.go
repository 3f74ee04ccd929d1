package exoscale

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

const maxDomainTemplate = 1024

var (
	domainFields    = []string{"Name", "ID", "PoolName", "Zone", "AZ"}
	domainFunctions = []string{"and", "eq", "ne", "not", "or", "slice"} // none can make text grow

	errDomainLoops = errors.New("range, template, block and define are not allowed here; write the name with fields alone")
)

// domainTemplate makes an instance's reverse DNS name. Its running time and output are bounded by its length.
type domainTemplate struct {
	text   string
	parsed *template.Template
}

func parseDomainTemplate(text string) (*domainTemplate, error) {
	if len(text) > maxDomainTemplate {
		return nil, fmt.Errorf("it is longer than %d bytes; shorten it", maxDomainTemplate)
	}
	parsed, err := template.New(keyReverseDNS).Parse(text)
	if err != nil {
		return nil, fmt.Errorf(`%w; write a template such as "{{.Name}}.example.com"`, err)
	}
	if len(parsed.Templates()) > 1 {
		return nil, errDomainLoops
	}
	if err := checkDomainNodes(parsed.Root); err != nil {
		return nil, err
	}
	return &domainTemplate{text: text, parsed: parsed}, nil
}

func checkDomainNodes[N parse.Node](nodes ...N) error {
	for _, node := range nodes {
		if err := checkDomainNode(node); err != nil {
			return err
		}
	}
	return nil
}

func checkDomainNode(node parse.Node) error {
	switch node := node.(type) {
	case *parse.RangeNode, *parse.TemplateNode:
		return errDomainLoops
	case *parse.ListNode:
		if node != nil {
			return checkDomainNodes(node.Nodes...)
		}
	case *parse.IfNode:
		return checkDomainNodes[parse.Node](node.Pipe, node.List, node.ElseList)
	case *parse.WithNode:
		return checkDomainNodes[parse.Node](node.Pipe, node.List, node.ElseList)
	case *parse.ActionNode:
		return checkDomainNode(node.Pipe)
	case *parse.ChainNode:
		return checkDomainNode(node.Node)
	case *parse.PipeNode:
		return checkDomainNodes(node.Cmds...)
	case *parse.CommandNode:
		return checkDomainNodes(node.Args...)
	case *parse.FieldNode:
		if len(node.Ident) > 1 || !slices.Contains(domainFields, node.Ident[0]) {
			return fmt.Errorf("there is no field %s; use .%s", node, strings.Join(domainFields, ", ."))
		}
	case *parse.IdentifierNode:
		if !slices.Contains(domainFunctions, node.Ident) {
			return fmt.Errorf("the function %s is not allowed here; use %s", node, strings.Join(domainFunctions, ", "))
		}
	}
	return nil
}

func (t *domainTemplate) render(name string, ref cloud.Ref, pool string) (string, error) {
	var out strings.Builder
	fields := struct{ Name, ID, PoolName, Zone, AZ string }{name, ref.ID, pool, ref.Zone, ref.Zone}
	if err := t.parsed.Execute(&out, fields); err != nil {
		return "", err
	}
	domain := strings.TrimSuffix(strings.TrimSpace(out.String()), ".")
	if !isHostName(domain) {
		return "", fmt.Errorf("it gives %.80q, which is not a domain name; use %s", domain, hostNameRule)
	}
	return domain, nil
}
