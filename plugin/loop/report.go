package loop

import (
	"context"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/webhook"
)

// SignOff has the pool's record say that the plugin has let go of it, sends what waits and writes the usage log,
// until ctx ends.
func (l *Loop) SignOff(ctx context.Context) {
	logged := make(chan struct{})
	l.Background.Go(func() {
		defer close(logged)
		l.logLastUsage(ctx)
	})
	l.report.SignOff(ctx)
	// A disk that hangs takes no notice of ctx.
	select {
	case <-logged:
	case <-ctx.Done():
	}
}

func (b *Binding) reportConfig() report.Config {
	config := report.Config{
		Version: b.target.options.Version, Digest: b.Policy.FullDigest, DryRun: b.Policy.DryRun, Secrets: b.Agent.Secrets,
		Records: record.NewClient(b.target.options.Nomad, b.Agent.StatePath), Hook: webhook.New(b.Agent.WebhookURL, b.target.options.Transport),
	}
	if b.Policy.Demand.On {
		config.CheckAPM = b.target.options.CheckAPM
	}
	return config
}
