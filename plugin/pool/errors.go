package pool

import (
	"errors"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

var errTimedOut = errors.New("timed out")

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
