package cli

import (
	"cmp"
	"errors"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// checkIntroductions makes no token. The capability is that for drains, which has been checked.
func (c *connection) checkIntroductions(p *policy) {
	if !p.settings.UserData.IntroToken {
		return
	}
	ctx, cancel := p.target.bounded()
	defer cancel()
	switch err := c.Nomad().CanIntroduce(ctx); {
	case errors.Is(err, drain.ErrNoIntroductions):
		message := config.KeyIntroToken + " = true: " + err.Error() + "; upgrade Nomad, or remove the key"
		p.addOnce(finding{Level: levelError, Topic: topicNomad, Key: config.KeyIntroToken, Message: message})
	case !p.failed(topicNomad, err):
		p.add(levelOK, topicNomad, "it makes introduction tokens; each will let in a node that has its server's name, in the node pool %q",
			cmp.Or(p.settings.Filter.NodePool, "default"))
	}
}
