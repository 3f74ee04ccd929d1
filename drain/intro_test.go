package drain_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// introducer has a token with just these rules.
func introducer(t *testing.T, nomad *nomadtest.Cluster, name, rules string) *drain.Client {
	t.Helper()
	token, err := nomad.NewToken(t.Context(), name, rules)
	if err != nil {
		t.Fatal(err)
	}
	client, err := drain.New(drain.Config{Address: nomad.Address(), Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

type introClaims struct {
	Name     string `json:"nomad_node_name"`
	Pool     string `json:"nomad_node_pool"`
	Iat, Exp int64
}

func claimsOf(t *testing.T, token string) (claims introClaims) {
	t.Helper()
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[1])
	if err := errors.Join(err, json.Unmarshal(payload, &claims)); err != nil {
		t.Fatal(err)
	}
	return claims
}

// wantRefused starts a client, and waits until the server says why it turned that away.
func wantRefused(t *testing.T, nomad *nomadtest.Cluster, options nomadtest.ClientOptions, why string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	started := make(chan error, 1)
	go func() {
		_, err := nomad.StartClient(ctx, options)
		started <- err
	}()
	nomadtest.Eventually(t, options.Name+" is refused", func() bool {
		return len(started) > 0 || slices.ContainsFunc(strings.Split(nomad.Log(), "\n"), func(line string) bool {
			return strings.Contains(line, "[ERROR]") && strings.Contains(line, why) && strings.Contains(line, " node_name="+options.Name)
		})
	})
	cancel()
	if err := <-started; !errors.Is(err, context.Canceled) {
		t.Errorf("%s was not refused: %v", options.Name, err)
	}
}

func TestRealIntroductions(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a real Nomad")
	}
	t.Parallel()
	has, err := nomadtest.HasIntroductions(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	nomad := nomadtest.New(t, nomadtest.Options{ACL: true, StrictIntroduction: has})
	client := introducer(t, nomad, "least", nomadtest.LeastPolicy)
	wanted := drain.Introduction{NodeName: "worker-1", NodePool: "gpu", TTL: 15 * time.Minute}
	token, err := client.Introduce(t.Context(), wanted)
	if !has {
		for _, err := range []error{err, client.CanIntroduce(t.Context())} {
			if !errors.Is(err, drain.ErrNoIntroductions) || !strings.Contains(err.Error(), "Nomad 1.11") {
				t.Errorf("an older Nomad gives %v", err)
			}
		}
		return
	}
	if err := errors.Join(err, client.CanIntroduce(t.Context())); err != nil {
		t.Fatal(err)
	}
	if got := claimsOf(t, token); got.Name != "worker-1" || got.Pool != "gpu" || got.Exp-got.Iat != 15*60 {
		t.Errorf("the token says %+v", got)
	}

	long, err := client.Introduce(t.Context(), drain.Introduction{NodeName: "worker-1", TTL: 2 * time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	if got := claimsOf(t, long); got.Pool != "default" || got.Exp-got.Iat != 30*60 {
		t.Errorf("with no pool and a long life, the token says %+v", got)
	}

	_, err = introducer(t, nomad, "reader", `node { policy = "read" }`).Introduce(t.Context(), wanted)
	if !errors.Is(err, drain.ErrDenied) || !strings.Contains(err.Error(), `node { policy = "write" }`) {
		t.Errorf("a token that can only read nodes gives %v", err)
	}

	wantRefused(t, nomad, nomadtest.ClientOptions{Name: "unintroduced", NodePool: "gpu"}, "without introduction token")
	wantRefused(t, nomad, nomadtest.ClientOptions{Name: "worker-2", NodePool: "gpu", IntroToken: token}, "claims mismatch")
	wantRefused(t, nomad, nomadtest.ClientOptions{Name: "worker-1", IntroToken: token}, "claims mismatch")
	nomad.NewClient(t, nomadtest.ClientOptions{Name: "worker-1", NodePool: "gpu", IntroToken: token})
}
