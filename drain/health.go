package drain

import "github.com/hashicorp/nomad/api"

// Health is Nomad's word on an allocation of a service.
type Health int

// The kinds of health.
const (
	Healthy Health = iota
	// Unproven has had no verdict yet, or is being restarted.
	Unproven
	// Unhealthy has had a bad verdict, or has failed, or its node is silent.
	Unhealthy
)

// Move is how far an ended allocation has come on its way to another node.
type Move int

// The stages of a move. NoMove is also that of one whose replacement is healthy, or is not wanted.
const (
	NoMove Move = iota
	// Unplaced has no replacement.
	Unplaced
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
	case r.ClientStatus == api.AllocClientStatusPending:
		return Unproven
	case r.ClientStatus != api.AllocClientStatusRunning:
		return Unhealthy
	case verdict == nil:
		return Unproven
	}
	return Healthy
}
