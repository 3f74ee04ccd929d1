package nomadtest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
)

const checkoutBinary = ".tools/nomad-1.11.3/bin/nomad"

// FindBinary returns the Nomad program: NOMAD_BIN, else the one in PATH, else the one under the checkout.
func FindBinary() (string, error) {
	if name := os.Getenv("NOMAD_BIN"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("NOMAD_BIN must be the absolute path of a Nomad program: %w", err)
		}
		return filepath.Abs(path)
	}
	if path, err := exec.LookPath("nomad"); err == nil {
		return path, nil
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, checkoutBinary)); err == nil {
			return path, nil
		}
	}
	return "", errors.New("found no Nomad: set NOMAD_BIN, put nomad in PATH, or install it as " + checkoutBinary)
}

// sandbox is where a cluster's agents run, and as whom.
type sandbox struct {
	dir, binary string
	user        *syscall.Credential // nil is ourselves
	reaper      *reaper
	agents      atomic.Int64
}

func newSandbox() (s *sandbox, err error) {
	s = &sandbox{}
	if s.binary, err = FindBinary(); err != nil {
		return nil, err
	}
	if s.binary, err = filepath.EvalSymlinks(s.binary); err != nil {
		return nil, err
	}
	// As root, Nomad leaves mounts and cgroups behind.
	if os.Geteuid() == 0 {
		if s.user, err = nobody(); err != nil {
			return nil, err
		}
	}
	// Nomad makes Unix sockets in here, whose paths are limited to some hundred bytes.
	const longestParent = 24
	parent := os.TempDir()
	if len(parent) > longestParent || !s.canReach(parent) {
		parent = "/tmp"
	}
	if s.dir, err = os.MkdirTemp(parent, "nomad"); err != nil {
		return nil, err
	}
	err = s.own(s.dir)
	if err == nil && !s.canReach(s.binary) {
		err = s.copyBinary()
	}
	if err == nil {
		s.reaper, err = startReaper(s.dir)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

func nobody() (*syscall.Credential, error) {
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("root runs Nomad as nobody: %w", err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// canReach is true if the agents' user can enter or run the path.
func (s *sandbox) canReach(path string) bool {
	for ; s.user != nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}

func (s *sandbox) copyBinary() error {
	from, err := os.Open(s.binary)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	// A child forked while the copy is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	s.binary = filepath.Join(s.dir, "nomad")
	to, err := os.OpenFile(s.binary, os.O_CREATE|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), s.own(s.binary))
}

func (s *sandbox) own(path string) error {
	if s.user == nil {
		return nil
	}
	return os.Lchown(path, int(s.user.Uid), int(s.user.Gid))
}

func (s *sandbox) mkdir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(s.mkdir(filepath.Dir(path)), os.Mkdir(path, 0o700), s.own(path))
}

func (s *sandbox) write(path, content string) error {
	return errors.Join(s.mkdir(filepath.Dir(path)), os.WriteFile(path, []byte(content), 0o600), s.own(path))
}
