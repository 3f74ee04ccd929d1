// Package relay lets an agent's APM process ask its target processes for a pool's size, and those ask each other what
// pools they have and what they spend. They find each other by their common parent, in a directory that only the agent's user can open, so two agents never hear each other.
package relay

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// maxRequest is far above what a target with thousands of pools spends.
const maxRequest = 1 << 24

const peerTimeout = 2 * time.Second

// ErrUnknownPool means that a target has no such pool that is sized by demand.
var ErrUnknownPool = errors.New("unknown pool")

// request asks for a pool's count, or for what the target has published, or else tells what the asker spends.
type request struct {
	Pool      string
	Published bool
	Spending  json.RawMessage `json:",omitempty"`
	// APM is the ID of the process that asks for a count.
	APM int
}

type reply struct {
	Published json.RawMessage `json:",omitempty"`
	Spending  json.RawMessage `json:",omitempty"`
	Count     *int
	Unknown   bool
	Error     string
	// gone is true if no process listens on the socket.
	gone bool
}

// Dir returns the directory of this process's agent.
func Dir() string {
	// Agents in two containers can share a process ID and a temporary directory. Only Linux has the link.
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	agent := sha256.Sum256(fmt.Append(nil, os.Getuid(), " ", os.Getppid(), " ", namespace))
	return filepath.Join(os.TempDir(), fmt.Sprintf("nomad-demand-%x", agent[:6]))
}

// checkPrivate refuses a directory that another user has put in our way.
func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	owner, _ := info.Sys().(*syscall.Stat_t)
	if !info.IsDir() || info.Mode().Perm() != 0o700 || owner == nil || int(owner.Uid) != os.Getuid() {
		return fmt.Errorf("%s is not a directory that only this user can open; remove it, or set TMPDIR for the agent", dir)
	}
	return nil
}

// Target answers for one target's process.
type Target struct {
	Count func(pool string) (int, error)
	// These must not wait for anything that may be asking another target.
	Published func() json.RawMessage
	Spending  func(theirs json.RawMessage) json.RawMessage
}

// Listener is a Target's socket.
type Listener struct {
	dir    string
	socket net.Listener
	// apm is the ID of the process that last asked for a count.
	apm atomic.Int64
}

// Serve answers questions in dir until the Listener is closed.
func Serve(dir string, target Target) (*Listener, error) {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	if err := checkPrivate(dir); err != nil {
		return nil, err
	}
	// A socket that a killed process has left may have any name, so this one takes a new one.
	socket, err := net.Listen("unix", filepath.Join(dir, fmt.Sprintf("%x", time.Now().UnixNano())))
	if err != nil {
		return nil, err
	}
	l := &Listener{dir: dir, socket: socket}
	go func() {
		for {
			conn, err := socket.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(time.Second) // such as too many open files
				continue
			}
			go l.serveOne(conn, target)
		}
	}()
	return l, nil
}

// Close stops answering.
func (l *Listener) Close() {
	_ = l.socket.Close()
	_ = os.Remove(l.dir) // the last target to stop finds it empty
}

// APMHasDied reports whether the process that last asked for a count is gone.
func (l *Listener) APMHasDied() bool {
	pid := int(l.apm.Load())
	return pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

// Peers returns what the other targets have published. One that does not answer in time is left out.
func (l *Listener) Peers(ctx context.Context) (published []json.RawMessage) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, r := range askAll(ctx, l.dir, l.socket.Addr().String(), request{Published: true}) {
		if r.Published != nil {
			published = append(published, r.Published)
		}
	}
	return published
}

func (l *Listener) serveOne(conn net.Conn, target Target) {
	defer conn.Close()
	var result reply
	err := async.Call(func() error {
		var asked request
		if err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&asked); err != nil {
			return err
		}
		if asked.Published {
			result.Published = target.Published()
			return nil
		}
		if asked.Spending != nil {
			result.Spending = target.Spending(asked.Spending)
			return nil
		}
		l.apm.Store(int64(asked.APM))
		count, err := target.Count(asked.Pool)
		result.Count = &count
		return err
	})
	if err != nil {
		result = reply{Unknown: errors.Is(err, ErrUnknownPool), Error: err.Error()}
	}
	_ = json.NewEncoder(conn).Encode(result)
}

// Ask returns the count from the one target in dir that has the pool. No answer is an error, and never a count.
func Ask(ctx context.Context, dir, pool string) (int, error) {
	if err := checkPrivate(dir); err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, err
	}
	var known []reply
	for _, r := range askAll(ctx, dir, "", request{Pool: pool, APM: os.Getpid()}) {
		if !r.Unknown {
			known = append(known, r)
		}
	}
	switch {
	case len(known) == 0:
		return 0, fmt.Errorf("no running target of this agent has a pool %q with size_by_demand; the query must be the policy's pool_name", pool)
	case len(known) > 1 && known[0].Count != nil && known[1].Count != nil:
		return 0, fmt.Errorf("two targets have a pool %q; give each a pool_name of its own", pool)
	}
	for _, r := range known {
		if r.Count != nil {
			return *r.Count, nil
		}
	}
	return 0, fmt.Errorf("cannot size pool %q: %s", pool, known[0].Error)
}

// askAll asks every socket in dir but its own.
func askAll(ctx context.Context, dir, own string, asked request) []reply {
	sockets, _ := os.ReadDir(dir)
	replies := make([]reply, len(sockets))
	_ = async.Each(sockets, len(sockets), func(i int, socket os.DirEntry) error {
		if path := filepath.Join(dir, socket.Name()); path != own {
			replies[i] = askOne(ctx, path, asked)
		}
		return nil
	})
	return replies
}

func askOne(ctx context.Context, path string, asked request) (result reply) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return reply{Unknown: true, gone: errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, os.ErrNotExist)}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = json.NewEncoder(conn).Encode(asked); err == nil {
		err = json.NewDecoder(conn).Decode(&result)
	}
	if err != nil {
		return reply{Error: "the target's process did not answer"}
	}
	return result
}
