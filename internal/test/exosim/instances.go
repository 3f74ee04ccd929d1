package exosim

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"time"
)

func listInstances(c *call) (any, *refusal) {
	now, filter := time.Now(), c.query.Get("ip-address")
	var entries [][]byte
	for _, m := range c.zone.machines {
		if !m.visible(now) || (filter != "" && !m.answersAt(filter)) {
			continue
		}
		if m.listed == nil {
			m.listed = encode(m.summary(c.sim.sparse))
		}
		entries = append(entries, m.listed)
	}
	return json.RawMessage(slices.Concat([]byte(`{"instances":[`), bytes.Join(entries, []byte(",")), []byte("]}"))), nil
}

func (m *machine) answersAt(ip string) bool {
	return m.address.String() == ip || slices.ContainsFunc(m.elasticIPs, func(id string) bool {
		address, refused := m.zone.elasticIP(id)
		return refused == nil && address.IP == ip
	})
}

// shown finds an instance as a read does. Another zone's is not found.
func (c *call) shown(id string) (*machine, *refusal) {
	if m := c.sim.machines[id]; m != nil && m.zone == c.zone && m.visible(time.Now()) {
		return m, nil
	}
	return nil, refuse(http.StatusNotFound, "Instance not found")
}

// writable finds an instance for a write that only the given states allow.
func (c *call) writable(id string, states ...string) (*machine, *refusal) {
	m, refused := c.shown(id)
	switch {
	case refused != nil:
		return nil, refused
	case !m.exists():
		return nil, refuse(http.StatusNotFound, "Instance not found")
	case c.route.id == "stop-instance" && m.state != stateRunning:
		return nil, refuse(http.StatusBadRequest, "Only running instances can be stopped.")
	case !slices.Contains(states, m.state):
		return nil, refuse(http.StatusBadRequest, "The operation is not allowed while the instance is %s", m.state)
	}
	return m, nil
}

func refuseBusy() *refusal {
	return refuse(http.StatusConflict, "Another operation on the instance is under way")
}

func getInstance(c *call) (any, *refusal) {
	m, refused := c.shown(c.id)
	if refused != nil {
		return nil, refused
	}
	return m.full(c.sim.sparse), nil
}

func updateInstance(c *call) (any, *refusal) {
	var request struct {
		Labels map[string]string `json:"labels"`
	}
	if refused := c.decode(&request); refused != nil {
		return nil, refused
	}
	m, refused := c.writable(c.id, stateStarting, stateRunning, stateStopping, stateStopped, stateMigrating, stateError)
	if refused != nil {
		return nil, refused
	}
	c.checkLabels(request.Labels)
	return c.briefly(m.id, func() {
		if request.Labels != nil {
			m.labels, m.listed = request.Labels, nil
		}
	}), nil
}

func startInstance(c *call) (any, *refusal) {
	if refused := c.decode(&struct{}{}); refused != nil {
		return nil, refused
	}
	m, refused := c.writable(c.id, stateStopped)
	if refused != nil {
		return nil, refused
	}
	if m.busy {
		return nil, refuseBusy()
	}
	var doom failure
	if !m.ran {
		doom = c.zone.firstBootFailure()
	}
	return c.transition(m, "", c.sim.options.BootTime, stateStarting, stateRunning, stateStopped, doom), nil
}

func stopInstance(c *call) (any, *refusal) {
	m, refused := c.writable(c.id, stateRunning)
	if refused != nil {
		return nil, refused
	}
	return c.transition(m, "", c.sim.options.StopTime, stateStopping, stateStopped, stateRunning, failure{}), nil
}

func deleteInstance(c *call) (any, *refusal) {
	m, refused := c.writable(c.id, stateRunning, stateStopped, stateError)
	if refused != nil {
		return nil, refused
	}
	if m.protected {
		return nil, refuse(http.StatusForbidden, "Operation delete-instance on resource %s is forbidden - reason: manual instance protection", m.id)
	}
	return c.transition(m, m.id, c.sim.options.DeleteTime, stateDestroying, stateDestroyed, m.state, failure{}), nil
}
