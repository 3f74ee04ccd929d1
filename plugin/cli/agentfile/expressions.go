package agentfile

import (
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// measureExpressions finds what is short to write and costly to evaluate: loops, and arithmetic on huge numbers.
func measureExpressions(body *hclsyntax.Body) *overLimit {
	var m expressionMeter
	_ = hclsyntax.Walk(body, &m)
	// Only evaluating shows an operand that is text, or the result of another operation.
	for _, attribute := range m.attributes {
		if m.over == nil {
			_, _ = attribute.Expr.Value(nil)
		}
	}
	return m.over
}

type expressionMeter struct {
	attributes []*hclsyntax.Attribute
	openLoops  int
	loopBytes  int
	over       *overLimit
}

func (m *expressionMeter) refuse(node hclsyntax.Node, what string) {
	if line := node.Range().Start.Line; m.over == nil || line < m.over.line {
		m.over = &overLimit{line, what}
	}
}

func (m *expressionMeter) Enter(node hclsyntax.Node) hcl.Diagnostics {
	switch node := node.(type) {
	case *hclsyntax.Attribute:
		m.attributes = append(m.attributes, node)
	case *hclsyntax.BinaryOpExpr:
		node.Op = m.bounded(node, node.Op)
	case *hclsyntax.UnaryOpExpr:
		node.Op = m.bounded(node, node.Op)
	case *hclsyntax.ForExpr, *hclsyntax.SplatExpr:
		m.openLoops++
		m.loopBytes += node.Range().End.Byte - node.Range().Start.Byte
		if m.openLoops > 1 {
			m.refuse(node, "a loop is inside another; write the values out")
		} else if m.loopBytes > maxLoopBytes && m.over == nil {
			m.refuse(node, fmt.Sprintf("its loops are more than %d KiB of text; write the values out", maxLoopBytes>>10))
		}
	}
	return nil
}

func (m *expressionMeter) Exit(node hclsyntax.Node) hcl.Diagnostics {
	switch node.(type) {
	case *hclsyntax.ForExpr, *hclsyntax.SplatExpr:
		m.openLoops--
	}
	return nil
}

// bounded returns an operation that refuses operands beyond the limit on numbers.
func (m *expressionMeter) bounded(node hclsyntax.Node, operation *hclsyntax.Operation) *hclsyntax.Operation {
	bounded := *operation
	bounded.Impl = function.New(&function.Spec{
		Params: operation.Impl.Params(),
		Type:   function.StaticReturnType(operation.Type),
		Impl: func(operands []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, operand := range operands {
				if isExtreme(operand) {
					m.refuse(node, largeNumber)
					return cty.NilVal, errors.New(largeNumber)
				}
			}
			return operation.Impl.Call(operands)
		},
	})
	return &bounded
}

func isExtreme(value cty.Value) bool {
	if value.Type() != cty.Number || value.IsNull() || !value.IsKnown() {
		return false
	}
	exponent := float64(value.AsBigFloat().MantExp(nil)) * math.Log10(2)
	return math.Abs(exponent) > maxExponent+maxNumberText
}
