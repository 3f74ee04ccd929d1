package userdata

import (
	"strconv"
	"text/template"
	"text/template/parse"
)

// The limits are far above real use: no cloud takes 64 KiB of user data, even gzipped.
const (
	maxTemplateBytes = 256 << 10
	maxValueBytes    = 1 << 20 // the output, an included file, or what one function returns
	maxBuiltBytes    = 8 << 20 // all that functions return in one render
	maxSteps         = 500_000
	maxVariables     = 500
	maxWidth         = 1000 // of printf and indent
)

// stepFunc is the function that meter calls from the template.
const stepFunc = "_step"

// meter makes every loop body and named template begin by paying for its size, because text/template cannot
// be stopped from outside. It refuses recursion, and returns the template's quoted strings.
func meter(root *template.Template) (literals map[string]bool, err error) {
	s := survey{literals: map[string]bool{}, calls: map[string][]string{}}
	for _, t := range root.Templates() {
		s.current = t.Name()
		charge(t.Root, s.weigh(t.Root))
	}
	if s.variables > maxVariables {
		return nil, refusef("it declares more than %d variables; use fewer", maxVariables)
	}
	finished := map[string]bool{}
	for name := range s.calls {
		if s.recurses(name, finished) {
			return nil, refusef("a template in it calls itself, directly or through another; use range instead")
		}
	}
	return s.literals, nil
}

type survey struct {
	current   string
	literals  map[string]bool
	calls     map[string][]string
	variables int
}

// weigh counts the nodes that one pass over node can run. Loop bodies pay for themselves.
func (s *survey) weigh(node parse.Node) int {
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			return weighAll(s, n.Nodes)
		}
	case *parse.PipeNode:
		if n != nil {
			if !n.IsAssign {
				s.variables += len(n.Decl)
			}
			return weighAll(s, n.Cmds)
		}
	case *parse.CommandNode:
		return weighAll(s, n.Args)
	case *parse.ActionNode:
		return s.weigh(n.Pipe)
	case *parse.ChainNode:
		return s.weigh(n.Node)
	case *parse.IfNode:
		return s.weigh(n.Pipe) + s.weigh(n.List) + s.weigh(n.ElseList)
	case *parse.WithNode:
		return s.weigh(n.Pipe) + s.weigh(n.List) + s.weigh(n.ElseList)
	case *parse.RangeNode:
		charge(n.List, s.weigh(n.List))
		return s.weigh(n.Pipe) + s.weigh(n.ElseList)
	case *parse.TemplateNode:
		s.calls[s.current] = append(s.calls[s.current], n.Name)
		return s.weigh(n.Pipe)
	case *parse.StringNode:
		s.literals[n.Text] = true
	}
	return 1
}

func weighAll[N parse.Node](s *survey, nodes []N) int {
	weight := 1
	for _, node := range nodes {
		weight += s.weigh(node)
	}
	return weight
}

// recurses searches depth first. A name that is in finished but false is on the present path.
func (s *survey) recurses(name string, finished map[string]bool) bool {
	if done, seen := finished[name]; seen {
		return !done
	}
	finished[name] = false
	for _, callee := range s.calls[name] {
		if s.recurses(callee, finished) {
			return true
		}
	}
	finished[name] = true
	return false
}

// charge puts {{_step weight}} at the head of a list.
func charge(list *parse.ListNode, weight int) {
	const ownWeight = 4
	weight += ownWeight
	at := list.Pos
	call := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: []parse.Node{
		parse.NewIdentifier(stepFunc).SetPos(at),
		&parse.NumberNode{NodeType: parse.NodeNumber, Pos: at, IsInt: true, Int64: int64(weight), Text: strconv.Itoa(weight)},
	}}
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Pos: at, Cmds: []*parse.CommandNode{call}}
	list.Nodes = append([]parse.Node{&parse.ActionNode{NodeType: parse.NodeAction, Pos: at, Pipe: pipe}}, list.Nodes...)
}
