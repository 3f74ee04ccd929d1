package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func spending(t *testing.T, dir string, answer func(json.RawMessage) json.RawMessage) *Listener {
	server, err := Serve(dir, Target{Spending: answer})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

func TestExchangeTellsATargetThatIsSilentFromOneThatIsGone(t *testing.T) {
	dir, own := newDir(t), func() json.RawMessage { return json.RawMessage("1") }
	asker := spending(t, dir, nil)
	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "0")})
	if err != nil {
		t.Fatal(err)
	}
	killed.SetUnlinkOnClose(false)
	killed.Close()
	other := spending(t, dir, func(theirs json.RawMessage) json.RawMessage { return fmt.Appendf(nil, "[%s,2]", theirs) })
	if answers, err := asker.Exchange(t.Context(), own); err != nil || len(answers) != 1 || string(answers[other.Name()]) != "[1,2]" {
		t.Errorf("the answers are %s, %v", answers, err)
	}

	ctx, giveUp := context.WithCancel(t.Context())
	hung := spending(t, dir, func(json.RawMessage) json.RawMessage {
		giveUp()
		<-t.Context().Done()
		return nil
	})
	answers, err := asker.Exchange(ctx, own)
	if answer, alive := answers[hung.Name()]; err != nil || !alive || answer != nil {
		t.Errorf("with a target that hangs, the answers are %s, %v", answers, err)
	}

	if err := os.Remove(filepath.Join(dir, asker.Name())); err != nil {
		t.Fatal(err)
	}
	if _, err := asker.Exchange(t.Context(), own); err == nil {
		t.Error("a directory that has been cleaned out is believed")
	}
}
