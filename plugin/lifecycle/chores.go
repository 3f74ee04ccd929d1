package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// AuditEvery is how often names are resolved again, and attachments are checked, with no other cause.
const AuditEvery = 5 * time.Minute

var (
	sweepRoutine = Routine{What: "release what deleted servers left behind"}
	tidyRoutine  = Routine{What: "tidy marks and metadata"}
)

// Tidier does the small writes, and finishes or undoes what another process, or a failure, has left half done.
type Tidier struct {
	*Env
	launcher *Launcher
	remover  *Remover
}

// NewTidier returns one that hands launches and removals to these.
func NewTidier(launcher *Launcher, remover *Remover) *Tidier {
	return &Tidier{remover.Env, launcher, remover}
}

// DoChores starts those of the pool's that are due, in the background.
func (r *Tidier) DoChores(pool *state.Pool) {
	chores := decide.ChoresOf(pool)
	for _, m := range chores.Finish {
		if r.free(m) && r.routines.state(serverRoutine(m.ID)).due() {
			r.remover.Start(r.memory.Resume(decide.Resumed(pool, m)))
		}
	}
	for _, spared := range chores.CancelDrain {
		if removal := r.memory.Removal(spared.ID); removal != nil {
			removal.CallOff(&keptError{why: spared.Why})
		}
	}
	givenBack := r.forEach(chores.Undo, r.undoStale)
	r.forEach(chores.Discard, r.resumeLaunch)
	r.forEach(chores.Attach, r.resumeLaunch)
	for _, m := range chores.Linger {
		r.StartRoutine(Routine{"delete the server again", m.ID}, m.Name, func() (time.Duration, error) { return decide.LingerTime, r.deleteAgain(r.ctx, m) })
	}
	if len(chores.Marks)+len(chores.Meta)+len(chores.Orphans) > 0 {
		r.StartRoutine(tidyRoutine, "", func() (time.Duration, error) { return 0, r.tidy(r.ctx, chores, givenBack) })
	}
	if !r.routines.state(sweepRoutine).running && r.memory.SetSweepDue(false) {
		r.routines.EndPause(sweepRoutine)
	}
	r.StartRoutine(sweepRoutine, "", func() (time.Duration, error) { return AuditEvery, r.sweep(r.ctx, pool) })
}

// free is true if nothing is launching or removing the server.
func (r *Tidier) free(m *state.Server) bool {
	return !r.workers.servers.Taken(m.ID) && !r.workers.launches.Taken(m.Marks.Launch)
}

// forEach starts the chore for each server that is free and due, and returns their IDs.
func (r *Tidier) forEach(servers []*state.Server, chore func(context.Context, *state.Server) error) map[string]bool {
	started := map[string]bool{}
	for _, m := range servers {
		if r.free(m) && r.StartRoutine(serverRoutine(m.ID), m.Name, func() (time.Duration, error) { return 0, chore(r.ctx, m) }) {
			started[m.ID] = true
		}
	}
	return started
}

// undoStale clears up after a removal that no longer holds.
func (r *Tidier) undoStale(ctx context.Context, m *state.Server) error {
	unlock := r.workers.servers.Try(m.ID)
	if unlock == nil {
		return nil
	}
	defer unlock()
	g := &giveBack{ref: m.Ref, why: "its removal was cut short"}
	if m.Node != nil {
		g.nodeID = m.Node.ID
	}
	if state.Vetoed(m.Instance, m.Node, r.pool) {
		g.why = "someone cancelled its drain"
	}
	if err := r.restore(ctx, g); !errors.Is(err, errGone) && !errors.Is(err, errStillRetiring) {
		return err
	}
	return nil
}

// resumeLaunch attaches or removes a new server that no Scale is looking after.
func (r *Tidier) resumeLaunch(ctx context.Context, m *state.Server) error {
	server, err := r.observer.Server(ctx, m.Ref)
	if err != nil || server == nil || server.Pool != r.pool || !state.LaunchHasFailed(server) && !decide.NeedsAttach(server) {
		return err
	}
	offer := cloud.Offer{Zone: m.Marks.Zone, Traits: m.Traits}
	l := &launch{request: cloud.Launch{Name: m.Name, Offer: offer, Marks: server.Marks}, ref: m.Ref, server: server}
	stays, err := r.launcher.boot(ctx, l)
	r.launcher.backOffIfUnattached(l)
	if stays || l.broke() && !l.removed {
		return err
	}
	return nil
}

// deleteAgain needs no delete check: the cloud has already accepted the deletion, and it cannot be undone.
func (r *Tidier) deleteAgain(ctx context.Context, m *state.Server) error {
	server, err := r.observer.Server(ctx, m.Ref)
	if err != nil || server == nil || server.State != cloud.Deleting {
		return err
	}
	return r.cloud.Delete(ctx, m.Ref)
}
