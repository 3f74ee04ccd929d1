package plugin

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/lifecycle"
)

// dryRunCount is where the agent puts the wanted count when it sends -1.
const dryRunCount = "nomad_autoscaler.dry_run.count"

// The agent takes these words in any error for a dead plugin, and resets every policy and cooldown.
var defuse = strings.NewReplacer("connection refused", "connection was refused", "EOF", "end of file")

// defused is an error in words that the agent can take, and log.
type defused struct {
	text  string
	cause error
}

func (d defused) Error() string { return d.text }

func (d defused) Unwrap() error { return d.cause }

// answer runs one call from the agent, and makes its error safe to send.
func (p *Plugin) answer(call func() error) error {
	err := async.Call(call)
	if err == nil {
		return nil
	}
	safe := defused{text: defuse.Replace(p.parser.Secrets.Clean(err.Error())), cause: err}
	if _, idle := errors.AsType[lifecycle.NoOp](err); idle {
		return &sdk.TargetScalingNoOpError{Err: safe}
	}
	return safe
}

func wantedBy(action sdk.ScalingAction) (wanted int, dryRun bool, err error) {
	count := float64(action.Count)
	if dryRun = action.Count == sdk.StrategyActionMetaValueDryRunCount; dryRun {
		switch given := action.Meta[dryRunCount].(type) {
		case float64:
			count = given
		case int64:
			count = float64(given)
		default:
			return 0, true, lifecycle.NoOp("dry run: the agent named no count")
		}
	}
	if count < 0 || count > config.MaxCount || math.IsNaN(count) {
		return 0, dryRun, fmt.Errorf("the wanted count is %.0f, and must be from 0 to %d; fix the policy's min and max", count, config.MaxCount)
	}
	return int(count), dryRun, nil
}
