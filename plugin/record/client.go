package record

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// maxTries bounds how often a write begins again because another came first.
const maxTries = 10

// ErrOff means that the agent config keeps no records.
var ErrOff = errors.New(`no record of the pool is kept; add state_path = "nomad-autoscaler/pools/TARGET" ` +
	`to the config of the agent's target block, and restart the agent`)

// Client reads and writes the records of one target. The zero Client is off.
type Client struct {
	nomad  drain.Nomad
	folder string
}

// NewClient returns one for the records under state_path. It is off if that is empty.
func NewClient(nomad drain.Nomad, statePath string) Client {
	return Client{nomad, statePath}
}

// On is false if every read and write would return ErrOff.
func (c Client) On() bool { return c.folder != "" }

// Path returns the path of a pool's variable. A byte that Nomad refuses there is written as ~XX, and a name that is
// then too long ends in a hash.
func (c Client) Path(pool string) string { return c.path(pool, "") }

func (c Client) path(pool, suffix string) string {
	var path strings.Builder
	path.WriteString(c.folder + "/")
	for _, b := range []byte(pool) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_' {
			path.WriteByte(b)
		} else {
			fmt.Fprintf(&path, "~%02X", b)
		}
	}
	path.WriteString(suffix)
	if path.Len() <= drain.MaxVariablePath {
		return path.String()
	}
	sum := sha256.Sum256([]byte(pool + suffix))
	hash := fmt.Sprintf("~~%x", sum[:8])
	return path.String()[:drain.MaxVariablePath-len(hash)] + hash
}

// Read costs one request. Its error wraps drain.ErrDenied, and names the rule, if the token lacks that.
func (c Client) Read(ctx context.Context, pool string) (Record, error) {
	_, r, err := c.read(ctx, pool)
	return r, err
}

func (c Client) read(ctx context.Context, pool string) (drain.Variable, Record, error) {
	if !c.On() {
		return drain.Variable{}, Record{}, ErrOff
	}
	v, err := c.nomad.Variable(ctx, c.Path(pool))
	if err != nil {
		return v, Record{}, err
	}
	r, err := decode(v)
	r.age = v.Age
	return v, r, err
}

// Update reads the record, has change edit it, and writes what differs, unless change fails. If someone else wrote in
// between, it begins again, so change may run several times.
func (c Client) Update(ctx context.Context, pool string, change func(*Record) error) error {
	for try := 1; ; try++ {
		err := c.updateOnce(ctx, pool, change)
		if !errors.Is(err, drain.ErrChanged) || try == maxTries {
			return err
		}
		if err := async.Sleep(ctx, async.Jitter(time.Duration(try)*20*time.Millisecond)); err != nil {
			return err
		}
	}
}

func (c Client) updateOnce(ctx context.Context, pool string, change func(*Record) error) error {
	v, r, err := c.read(ctx, pool)
	if err != nil {
		return err
	}
	before := r.items()
	if err := change(&r); err != nil || maps.Equal(before, r.items()) {
		return err
	}
	r.events = r.events[max(0, len(r.events)-MaxEvents):]
	for {
		next := patched(v, pool, before, r.items())
		if excess := next.Size() - drain.MaxVariableSize; excess <= 0 || !r.shed(excess) {
			return c.nomad.PutVariable(ctx, next)
		}
	}
}
