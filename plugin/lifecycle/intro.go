package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
)

// compose is the only place where an introduction token is made: just before the create, since its time runs from now.
func (r *Launcher) compose(ctx context.Context, recipe *observe.Recipe, offer cloud.Offer) (cloud.Launch, error) {
	launch, err := recipe.Compose(offer, func(name string) (string, error) {
		if !r.policy.UserData.IntroToken {
			return "", nil
		}
		// After join_timeout the server is given up, so the token need not last longer.
		token, err := r.nomad.Introduce(ctx, drain.Introduction{NodeName: name, NodePool: r.policy.Filter.NodePool, TTL: r.policy.JoinTimeout})
		r.agent.Secrets.Note(token)
		if errors.Is(err, drain.ErrNoIntroductions) {
			return "", fmt.Errorf("%s = true: %w; upgrade Nomad, or remove the key", config.KeyIntroToken, err)
		}
		return token, err
	})
	launch.Marks.Cluster = r.observer.Identity().Name("")
	return launch, err
}
