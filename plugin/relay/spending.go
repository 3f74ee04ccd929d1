package relay

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// Name is the one that the other targets know this one by.
func (l *Listener) Name() string { return filepath.Base(l.socket.Addr().String()) }

// Exchange tells each other target what this one spends, and returns what each answers, by its name. One that is alive and
// does not answer in time has a nil entry. One whose process is gone has none. own is called only if there is another.
func (l *Listener) Exchange(ctx context.Context, own func() json.RawMessage) (map[string]json.RawMessage, error) {
	sockets, err := os.ReadDir(l.dir)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(sockets, func(socket os.DirEntry) bool { return socket.Name() == l.Name() })
	if i < 0 {
		// The others' may be missing too, and they would seem to have stopped.
		return nil, errors.New("something has removed the sockets in " + l.dir)
	}
	if sockets = slices.Delete(sockets, i, i+1); len(sockets) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	asked, replies := request{Spending: own()}, make([]reply, len(sockets))
	_ = async.Each(sockets, len(sockets), func(i int, socket os.DirEntry) error {
		replies[i] = askOne(ctx, filepath.Join(l.dir, socket.Name()), asked)
		return nil
	})
	answers := map[string]json.RawMessage{}
	for i, r := range replies {
		if !r.gone {
			answers[sockets[i].Name()] = r.Spending
		}
	}
	return answers, nil
}
