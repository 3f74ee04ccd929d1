package pool

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// NoOp is Scale's error when it changed nothing and nothing is wrong, or when it is backing off.
type NoOp string

func (n NoOp) Error() string { return string(n) }

func backingOff(pause backoff) NoOp {
	return NoOp(fmt.Sprintf("backing off until %s, after: %s", plan.Clock(pause.until), pause.why))
}

// mayPass is true for an error that says nothing against trying again.
func mayPass(err error) bool {
	return errors.Is(err, cloud.ErrTransient) || errors.Is(err, cloud.ErrUnknownOutcome)
}

// attachMayPass also allows for a port or a load balancer that is not ready.
func attachMayPass(err error) bool {
	return mayPass(err) || errors.Is(err, cloud.ErrConflict) || errors.Is(err, context.DeadlineExceeded)
}

// causes gathers why work fell short, each cause once.
type causes struct {
	texts []string
	seen  map[string]bool
}

func (c *causes) add(text string) {
	if text != "" && !c.seen[text] {
		put(&c.seen, text, true)
		c.texts = append(c.texts, text)
	}
}

func (c *causes) any() bool { return len(c.texts) > 0 }

func (c *causes) String() string { return plan.Abridge(c.texts, 4) }

// firstOf cuts the errors of like requests, as package guard joins them, down to one.
func firstOf(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}
