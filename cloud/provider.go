package cloud

import (
	"context"
	"time"
)

// Provider acts on one pool in one cloud. It is safe for concurrent use, and its errors carry the kinds
// in this package. No method waits for an instance to boot, stop or vanish: the core watches one listing.
type Provider interface {
	// Resolve looks up every name in the policy, afresh, and writes nothing. Wrong names come back
	// together, as setting.Problems.
	Resolve(ctx context.Context) (Blueprint, error)
	// Quotas reads the limits that offers draw on. It leaves out those that are unlimited or unreadable.
	Quotas(ctx context.Context) ([]Quota, error)

	// List returns the whole pool or an error, from a read that began after since or after this call.
	List(ctx context.Context, since time.Time) ([]Instance, error)
	// Get returns one instance, of any pool, or ErrNotFound. If a failed launch left no instance, the error
	// also carries the fault and its kind.
	Get(ctx context.Context, ref Ref) (Instance, error)

	// Create sends one request that holds the pool's mark and the launch's, and returns once it is accepted.
	// It returns ErrUnknownOutcome if the instance may exist.
	Create(ctx context.Context, launch Launch) (Ref, error)
	// Mark sets the given marks, removes those whose value is empty, and keeps all else.
	// It returns ErrConflict where the instance's state forbids the write.
	Mark(ctx context.Context, ref Ref, changes MarkChanges) error
	// A stop or a delete is sent once. Only the core may repeat it, after it has looked at the node again.

	// SetPower starts or stops an instance. One that is already so, or on its way, is success.
	SetPower(ctx context.Context, ref Ref, on bool) error
	// Delete returns once the deletion is accepted. Already gone is success. It returns ErrRefused for a
	// locked or protected instance.
	Delete(ctx context.Context, ref Ref) error

	Attacher
}

// DeletionLister is a Provider that can confirm many deletions with one request.
type DeletionLister interface {
	// Deleted returns, by ID, true for the instances that the cloud itself reports as deleted, and false for those
	// that it is still deleting. It leaves out all others, and may leave out any.
	Deleted(ctx context.Context, refs []Ref) (map[string]bool, error)
}

// Attacher handles what an instance gets after its create, and what would outlive it.
// Each method can be repeated, and makes no request when there is nothing that it could find.
type Attacher interface {
	// Attach gives a running instance what it still lacks: addresses, networks, load-balancer membership.
	// It also starts one that awaits it, and then does wait for the boot. If that start fails, the launch has
	// failed: Attach returns the fault, and Get shows the instance as Errored.
	Attach(ctx context.Context, instance Instance) error
	// Detach takes an instance out of service before it is stopped or deleted. Attach undoes it.
	// It reports whether the instance may own attachments that must be released once it is gone.
	Detach(ctx context.Context, instance Instance) (owns bool, err error)
	// Attachments lists those that carry this pool's mark, also of kinds that the policy no longer asks for.
	// With an owner's ID it lists that instance's alone.
	Attachments(ctx context.Context, ownerID string) ([]Attachment, error)
	// Release deletes an attachment. Already gone is success, and one that a person has put to other use is ErrRefused.
	Release(ctx context.Context, attachment Attachment) error
}

// Attachment is something of ours that outlives its instance unless it is released.
type Attachment struct {
	Kind  string // for people, such as "floating IP"
	ID    string
	Label string // for people, such as the address
	Owner Ref
}

// Blueprint is a policy with its names resolved.
type Blueprint struct {
	// Offers holds each zone with each size that it has, zones in the policy's order.
	// There is one zone, "", where the cloud chooses.
	Offers []Offer
	// ZonesListed is true if the policy names its zones, so that an instance elsewhere has drifted.
	ZonesListed bool
	// Attaches is true if a new instance needs Attach.
	Attaches bool
	// SizeNames gives the SizeName of any size, listed or not, by its Traits.Size. It is nil where the two are the same.
	SizeNames map[string]string
}

// Offer is one way to launch an instance.
type Offer struct {
	Zone     string
	Rank     int    // the size's place in the policy's list with its patterns written out, from 0
	SizeName string // for people
	// CPUs and MemoryMB are the size's, or 0 if the cloud does not say.
	CPUs, MemoryMB int
	// DiskMB is that of its root disk, or 0 if that does not come with the size.
	DiskMB int
	// Devices is how many GPUs or other devices the size has, or 0 if it has none or the cloud does not say.
	Devices int
	// Traits is what an instance of this offer will report. An empty field is left to the cloud.
	Traits Traits
	// Cost is what one instance takes of each quota, by Quota.Name.
	Cost map[string]int
	// Closed says why the zone takes no creates now. It is empty if it does.
	Closed string
	// Resolved is the provider's own: the IDs that Create needs.
	Resolved any `json:"-"`
}

// Quota is one limit, under the name that the cloud's users know.
type Quota struct {
	Name        string
	Limit, Used int
}

// Launch is the request for one instance.
type Launch struct {
	Name     string
	Offer    Offer
	UserData []byte // before base64
	Marks    Marks
}
