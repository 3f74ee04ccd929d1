package nomadtest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// reaperVariable turns any program that links this package into the reaper of the directory that it names.
const reaperVariable = "NOMADTEST_REAP"

func init() {
	if dir := os.Getenv(reaperVariable); dir != "" {
		reap(os.Stdin, dir)
		os.Exit(0)
	}
}

// reaper is a copy of this program that cleans up when its input ends, as that does however we die. A
// parent-death signal would end only the agents: Nomad's executors are built to outlive them.
type reaper struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

func startReaper(dir string) (*reaper, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = []string{reaperVariable + "=" + dir, "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &reaper{cmd, input}, cmd.Start()
}

func (r *reaper) watch(pid int) { _, _ = fmt.Fprintln(r.input, pid) }

func (r *reaper) forget(pid int) { _, _ = fmt.Fprintln(r.input, -pid) }

func (r *reaper) close() error { return errors.Join(r.input.Close(), r.cmd.Wait()) }

func reap(input io.Reader, dir string) {
	watched := map[int]bool{}
	for lines := bufio.NewScanner(input); lines.Scan(); {
		if pid, _ := strconv.Atoi(lines.Text()); pid > 0 {
			watched[pid] = true
		} else {
			delete(watched, -pid)
		}
	}
	for pid := range watched {
		_ = killTree(pid)
	}
	_ = os.RemoveAll(dir)
}
