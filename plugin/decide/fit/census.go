package fit

import (
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// census counts the allocations that one distinct_property constraint binds.
type census struct {
	schedule.DistinctProperty
	onNode map[string]int
	// staying and leaving are by the attribute's value.
	staying, leaving map[string]int
	// loose is how many could turn up at any value: the movers, and those on nodes that we have not seen.
	loose int
}

// placement is where an allocation of a job is.
type placement struct{ nodeID, group string }

func (c *Proof) censusesOf(properties []schedule.DistinctProperty) (all []*census) {
	for _, property := range properties {
		if c.censuses[property] == nil {
			c.censuses[property] = c.takeCensus(property)
		}
		all = append(all, c.censuses[property])
	}
	return all
}

func (c *Proof) takeCensus(property schedule.DistinctProperty) *census {
	s := &census{DistinctProperty: property, onNode: map[string]int{}, staying: map[string]int{}, leaving: map[string]int{}}
	for _, p := range c.placements()[property.Job] {
		if property.Group == "" || property.Group == p.group {
			s.onNode[p.nodeID]++
		}
	}
	for id, count := range s.onNode {
		node := c.nodes[id]
		if node == nil {
			s.loose += count
			continue
		}
		s.staying[s.valueOn(node)] += count
		if c.leaving[id] {
			s.release(node)
		}
	}
	return s
}

// placements leaves out the allocations that are stopping, as the scheduler does.
func (c *Proof) placements() map[drain.JobKey][]placement {
	if c.placed == nil {
		c.placed = map[drain.JobKey][]placement{}
		for nodeID, allocations := range c.allocations {
			for i := range allocations {
				if a := &allocations[i]; !a.Stopping {
					c.placed[a.Job] = append(c.placed[a.Job], placement{nodeID, a.Group})
				}
			}
		}
	}
	return c.placed
}

func (s *census) valueOn(node *drain.Node) string {
	if !strings.HasPrefix(s.Attribute, "${") {
		return s.Attribute
	}
	value, _ := schedule.Variable(node, s.Attribute)
	return value
}

// release makes movers of those on a node.
func (s *census) release(node *drain.Node) {
	if count := s.onNode[node.ID]; count > 0 {
		value := s.valueOn(node)
		s.staying[value] -= count
		s.leaving[value] += count
		s.loose += count
	}
}

// outlook is a census as it would be after a removal.
type outlook struct {
	*census
	// released is how many more would leave, from this value.
	released int
	from     string
}

func (s *census) after(r *removal) outlook {
	if r.node == nil {
		return outlook{census: s}
	}
	return outlook{s, s.onNode[r.node.ID], s.valueOn(r.node)}
}

// rivals is how many others one mover must reckon with. Each is at one value at a time: its old one, or a new one.
func (o outlook) rivals() int { return o.loose + o.released - 1 }

// spare is how many rivals it takes to close a value.
func (o outlook) spare(value string) int {
	staying, leaving := o.staying[value], o.leaving[value]
	if value == o.from {
		staying, leaving = staying-o.released, leaving+o.released
	}
	spare := o.Limit - staying
	// Once a plan has stopped two at a value and placed one there, Nomad counts one too many.
	if leaving > 1 && spare > 1 && !o.OneByOne {
		spare--
	}
	return spare
}
