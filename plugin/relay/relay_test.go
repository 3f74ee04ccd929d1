package relay

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// newDir is short, as a socket's path must be.
func newDir(t *testing.T) string {
	parent, err := os.MkdirTemp("", "relay")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(parent) })
	return filepath.Join(parent, "agent")
}

func serve(t *testing.T, dir string, answer func(string) (int, error)) {
	server, err := Serve(dir, Target{Count: answer})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
}

func having(name string, count int, err error) func(string) (int, error) {
	return func(pool string) (int, error) {
		if pool != name {
			return 0, ErrUnknownPool
		}
		return count, err
	}
}

func wantError(t *testing.T, ctx context.Context, dir, pool, text string) {
	t.Helper()
	if count, err := Ask(ctx, dir, pool); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("Ask(%q) = %d, %v; want an error with %q", pool, count, err, text)
	}
}

func TestTargetNoticesThatTheAPMHasDied(t *testing.T) {
	dir := newDir(t)
	server, err := Serve(dir, Target{Count: having("a", 1, nil)})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if server.APMHasDied() {
		t.Error("an APM that has yet to ask is taken for dead")
	}
	if _, err := Ask(t.Context(), dir, "a"); err != nil || server.APMHasDied() {
		t.Errorf("a live APM is taken for dead, or cannot ask: %v", err)
	}
	ended := exec.Command("true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	askAll(t.Context(), dir, "", request{Pool: "a", APM: ended.Process.Pid})
	if !server.APMHasDied() {
		t.Error("an APM that has ended is taken to live")
	}
}

func TestEachPoolIsAnsweredByItsOwnTarget(t *testing.T) {
	dir := newDir(t)
	wantError(t, t.Context(), dir, "a", "no running target")
	serve(t, dir, having("a", 0, nil))
	serve(t, dir, having("b\n\"", 7, nil))
	serve(t, dir, having("blind", 0, errors.New("Nomad is down")))
	serve(t, dir, having("twice", 1, nil))
	serve(t, dir, having("twice", 2, nil))
	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "0")})
	if err != nil {
		t.Fatal(err)
	}
	killed.SetUnlinkOnClose(false)
	killed.Close()

	for pool, want := range map[string]int{"a": 0, "b\n\"": 7} {
		if count, err := Ask(t.Context(), dir, pool); count != want || err != nil {
			t.Errorf("Ask(%q) = %d, %v; want %d", pool, count, err, want)
		}
	}
	wantError(t, t.Context(), dir, "blind", "Nomad is down")
	wantError(t, t.Context(), dir, "twice", "two targets")
	wantError(t, t.Context(), dir, "misspelt", "pool_name")
	wantError(t, t.Context(), newDir(t), "a", "no running target")
}

func TestTargetThatHangsOrPanicsGivesNoCount(t *testing.T) {
	dir := newDir(t)
	ctx, giveUp := context.WithCancel(t.Context())
	serve(t, dir, func(pool string) (int, error) {
		if pool == "panics" {
			panic("oops")
		}
		giveUp()
		<-t.Context().Done()
		return 3, nil
	})
	wantError(t, ctx, dir, "panics", "oops")
	wantError(t, ctx, dir, "hangs", "did not answer")
}

func TestDirectoryThatOthersCanOpenIsRefused(t *testing.T) {
	dir := newDir(t)
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Chmod(dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	if _, err := Serve(dir, Target{}); err == nil {
		t.Error("Serve took it")
	}
	wantError(t, t.Context(), dir, "a", "only this user")
}
