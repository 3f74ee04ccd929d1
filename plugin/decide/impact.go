package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Rating is what removing a node would cost its work, from the least to the worst: docs/safety.md.
type Rating int

// The ratings. That a service has no room elsewhere is an Outage too, which only a plan of all removals can tell.
const (
	NoWork Rating = iota
	SafeMove
	Interruption
	Unfinished
	Outage
	Data
)

func (r Rating) String() string {
	return [...]string{"none", "safe-move", "interruption", "unfinished", "outage", "data"}[r]
}

// Impact is the worst that a node's removal would do.
type Impact struct {
	Rating Rating
	// Why names the job or volume, and Fix what would make the rating better. They are empty up to SafeMove.
	Why, Fix string
	// Consented is true for a cost that even a saving accepts: an Interruption that its job or the policy consents to,
	// or the wait for batch work in a scale-in. A swap does not wait, since it would pay for two servers meanwhile.
	Consented bool
	// Settling names a group that is short of healthy replicas only while some start. Until then no drain may begin.
	Settling string
}

func (i Impact) barsSaving() bool { return i.Rating > SafeMove && !i.Consented }

// worst never lets a cost that a saving accepts hide one that it does not.
func (i Impact) worst(other Impact) Impact {
	settling := cmp.Or(i.Settling, other.Settling)
	if other.barsSaving() && !i.barsSaving() || other.barsSaving() == i.barsSaving() && other.Rating > i.Rating {
		i = other
	}
	i.Settling = settling
	return i
}

// Rater rates nodes. A job that its Work lacks is judged by its allocations alone.
type Rater struct {
	Work    *state.Work
	Writers state.Writers
	Policy  *config.Policy
	Reason  state.Reason
	// Draining is true once a removal is under way. Its groups are then expected to lack the replicas that are moving.
	Draining bool
}

// Rate returns the impact of removing a node that runs these allocations, or ran them when it went down.
func (r Rater) Rate(node *drain.Node, allocations []drain.Allocation) Impact {
	impact := r.data(node, allocations)
	if impact.Rating == Data || !node.Alive() {
		return impact
	}
	if i := slices.IndexFunc(allocations, unfinished); i >= 0 {
		impact = Impact{Rating: Unfinished, Why: "it runs the batch work " + allocations[i].Name, Fix: "it can go once that has ended"}
		impact.Consented = r.Reason == state.ScaleIn
	}
	for _, share := range state.SharesOf(allocations) {
		// What does not work on a new server that has failed can only gain by leaving it.
		if share.Healthy > 0 || r.Reason != state.UselessSuccessor && r.Reason != state.LaunchFailed {
			impact = impact.worst(r.move(node, share))
		}
	}
	return impact
}

func unfinished(a drain.Allocation) bool { return a.Batch && !a.Pinned && !a.Stopping }

// MayHoldData reports whether rating the node needs the Writers.
func MayHoldData(node *drain.Node, policy *config.Policy) bool {
	return slices.ContainsFunc(node.HostVolumes, func(v drain.HostVolume) bool {
		return v.ID == "" && !v.ReadOnly && !policy.DisposableVolumes.Match(v.Name)
	})
}

func (r Rater) data(node *drain.Node, allocations []drain.Allocation) Impact {
	const orDisposable = ", or list it in disposable_volumes"
	for _, volume := range node.HostVolumes {
		if r.Policy.DisposableVolumes.Match(volume.Name) || volume.ID == "" && volume.ReadOnly {
			continue
		}
		writers := r.Writers
		i := slices.IndexFunc(writers.All, func(w drain.Writer) bool { return w.MayHaveWritten(node, volume.Name) })
		switch {
		case volume.ID != "":
			return Impact{Rating: Data, Why: "it holds the dynamic host volume " + volume.Name, Fix: "delete that volume" + orDisposable}
		case i >= 0:
			return Impact{
				Rating: Data, Why: fmt.Sprintf("its host volume %s may hold data of job %s", volume.Name, state.JobName(writers.All[i].Job)),
				Fix: "purge that job, or list the volume in disposable_volumes",
			}
		case writers.Unseen != "":
			return Impact{Rating: Data, Why: fmt.Sprintf("its host volume %s may hold data (%s)", volume.Name, writers.Unseen), Fix: "fix that" + orDisposable}
		}
	}
	for i := range allocations {
		a := &allocations[i]
		job := r.Work.Jobs[a.Job]
		if state.ToMove(*a) && (a.StickyDisk || job != nil && job.Groups[a.Group].StickyDisk) {
			return Impact{Rating: Data, Why: "it holds the sticky disk of " + a.Name, Fix: "set migrate = true in that group's ephemeral_disk"}
		}
	}
	return Impact{}
}

// move rates one node's share of a group.
func (r Rater) move(node *drain.Node, here state.Share) Impact {
	key := state.GroupOf(here.Example)
	all := r.Work.ReplicasOf(key)
	job, read := r.Work.Jobs[key.Job]
	group := drain.Group{Count: all.Running()}
	switch {
	case read && (job == nil || job.Stopped):
		return Impact{Rating: SafeMove}
	case read:
		group = job.Groups[key.Group]
		if why, fix := r.mayNotComeBack(here.Example, job, all); why != "" {
			return Impact{Rating: Outage, Why: why, Fix: fix}
		}
	}
	impact := Impact{Rating: SafeMove}
	lacking := group.Count - all.Healthy
	switch {
	case lacking <= 0 || r.Draining && all.Unhealthy == 0:
	case all.Unhealthy == 0 && lacking <= all.Unproven+all.Stopping:
		impact.Settling = fmt.Sprintf("%s has a replica that is not healthy yet", key)
	default:
		return Impact{
			Rating: Outage, Why: fmt.Sprintf("%s has only %d of %d replicas healthy", key, all.Healthy, group.Count),
			Fix: "get the others healthy; see nomad job status",
		}
	}
	// Nomad stops as many as max_parallel at once, and starts each replacement only after that.
	if here.Running >= all.Running() && (group.Count <= max(group.Migrate.MaxParallel, 1) || exceedsMaxParallel(node)) {
		impact.Rating, impact.Consented = Interruption, group.MayInterrupt || r.Policy.MayInterrupt
		impact.Why = fmt.Sprintf("%s would be down while it moves", key)
		// Only saving money refuses an interruption, and on two nodes it would refuse to gather the group.
		impact.Fix = fmt.Sprintf("set %s in the job's meta or may_interrupt in the policy, or run that group on at least three nodes", drain.MetaMayInterrupt)
	}
	return impact
}

// keepsToMaxParallel is the first Nomad whose drainer never stops more of a group at once than its migrate block allows.
var keepsToMaxParallel = version.Must(version.NewVersion("1.10.3"))

// exceedsMaxParallel goes by the client's version, since Nomad's servers are upgraded first.
func exceedsMaxParallel(node *drain.Node) bool {
	text := node.Attributes.Get("nomad.version")
	if text == "" {
		return false
	}
	running, err := version.NewVersion(text)
	return err == nil && running.Core().LessThan(keepsToMaxParallel)
}

// mayNotComeBack looks at the job's newest version, which is what Nomad starts in place of a drained allocation.
func (r Rater) mayNotComeBack(a *drain.Allocation, job *drain.Job, all state.Replicas) (why, fix string) {
	const finish = "finish that update, or revert the job"
	key := state.GroupOf(a)
	if status := r.Work.Deployments[job.Deployment(a.Job)]; status != "" {
		return fmt.Sprintf("the newest version of job %s is not proven, as its deployment is %s", state.JobName(a.Job), status), finish
	}
	if all.OldestVersion < job.Version {
		return fmt.Sprintf("%s does not run the job's newest version yet", key), finish
	}
	if job.Groups[a.Group].Migrate.Forbidden {
		return fmt.Sprintf("%s has migrate { max_parallel = 0 }, so Nomad will not move it", key), "raise max_parallel"
	}
	if !r.Policy.RequireFit {
		return "", ""
	}
	if unjudged := schedule.NeedsOf(a, job).Unjudged; unjudged != "" {
		return fmt.Sprintf("%s has %s, so its fit cannot be judged", key, unjudged), "move it by hand"
	}
	return "", ""
}
