package record

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The heartbeat is a small variable beside the record. Nomad stores and replicates a variable whole at each write, and
// the commands write the record too, so the record's own age would cost more and say less.
const (
	// No pool's name is written so, since "be" is not upper-case hexadecimal.
	heartbeatSuffix = "~beat"
	itemProcess     = "process"
	itemAt          = "at"
)

// HeartbeatEvery is the longest that a running plugin waits between two heartbeats.
const HeartbeatEvery = time.Minute

// Heartbeat is one process's sign of life.
type Heartbeat struct {
	// Process tells it from all others.
	Process string
	// Leads is true if the agent has called since the last one. An agent that has lost the lead keeps its plugin,
	// which must not hide the death of the next.
	Leads bool
}

// Beat writes the pool's heartbeat, unless the process does not lead and another has taken over.
func (c Client) Beat(ctx context.Context, pool string, beat Heartbeat) error {
	v, err := c.nomad.Variable(ctx, c.path(pool, heartbeatSuffix))
	if err != nil || v.Index != 0 && v.Items[itemProcess] != beat.Process && !beat.Leads {
		return err
	}
	v.Items = map[string]string{itemPool: pool, itemProcess: beat.Process, itemAt: time.Now().UTC().Format(time.RFC3339)}
	if err := c.nomad.PutVariable(ctx, v); !errors.Is(err, drain.ErrChanged) {
		return err
	}
	return nil // another process has just written one
}

// Silence returns the time since the last heartbeat, once two have been missed. It is 0 until then, and for a plugin
// that has stopped or that promised none. It goes by Nomad's clocks, so neither the plugin's nor the caller's matters.
func (c Client) Silence(ctx context.Context, pool string, r Record) (time.Duration, error) {
	if r.Running == nil || !r.Running.Stopped.IsZero() || r.Running.HeartbeatSeconds <= 0 {
		return 0, nil
	}
	v, err := c.nomad.Variable(ctx, c.path(pool, heartbeatSuffix))
	if err != nil {
		return 0, err
	}
	age := v.Age
	if v.Index == 0 {
		age = r.age // it has yet to be written, or someone has purged it
	}
	if every := time.Duration(r.Running.HeartbeatSeconds) * time.Second; age < 2*every+every/2 {
		return 0, nil
	}
	return age, nil
}
