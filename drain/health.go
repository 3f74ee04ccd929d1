package drain

import "github.com/hashicorp/nomad/api"

// Health is Nomad's word on an allocation of a service.
type Health int

// The kinds of health.
const (
	Healthy Health = iota
	// Unproven has had no verdict yet.
	Unproven
	// Unhealthy has had a bad verdict, or has failed, or is being restarted, or its node is silent.
	Unhealthy
)

// Move is how far an ended allocation has come on its way to another node.
type Move int

// The stages of a move. NoMove is also that of one whose replacement is healthy, or is not wanted.
const (
	NoMove Move = iota
	// Unplaced has no replacement.
	Unplaced
	// Delayed has failed, and its disk is to be copied once it has been rescheduled.
	Delayed
	// Copying has a replacement that is copying its disk.
	Copying
	// Starting has a replacement that is Unproven.
	Starting
	// Failed has a replacement that is Unhealthy.
	Failed
)

func (r *allocationReply) health() Health {
	verdict := r.DeploymentStatus.Healthy
	switch {
	case verdict != nil && !*verdict:
		return Unhealthy
	case r.ClientStatus == api.AllocClientStatusPending && verdict == nil:
		return Unproven
	case r.ClientStatus != api.AllocClientStatusRunning:
		return Unhealthy
	case verdict == nil:
		return Unproven
	}
	return Healthy
}
