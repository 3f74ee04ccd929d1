package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/userdata"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// quotaPatience keeps a read that a launch can do without from holding it up.
const quotaPatience = 20 * time.Second

// recipe is a plan.Recipe with the template that its hash stands for.
type recipe struct {
	plan.Recipe
	template *userdata.Template
}

// resolve looks up the policy's names and tries its template in every zone. It writes nothing.
func (r *run) resolve(ctx context.Context) (*recipe, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Agent.StatusTimeout)
	defer cancel()
	made := &recipe{}
	template, templateErr := userdata.Load(r.Policy.UserData, r.options.Getenv)
	blueprint, err := r.provider.Resolve(ctx)
	made.Blueprint, made.template = blueprint, template
	if templateErr == nil {
		made.Template, templateErr = template.Hash(), r.tryTemplate(made)
	}
	if err := together(err, templateErr); err != nil {
		return nil, err
	}
	r.recipe.Store(made)
	return made, nil
}

func (r *run) tryTemplate(made *recipe) error {
	offers := made.Offers
	if len(offers) == 0 {
		offers = []cloud.Offer{{}}
	}
	tried := map[string]bool{}
	for _, offer := range offers {
		if !tried[offer.Zone] {
			if _, err := r.compose(made, offer); err != nil {
				return err
			}
		}
		tried[offer.Zone] = true
	}
	return nil
}

// together makes one list of two errors that are both setting.Problems.
func together(a, b error) error {
	first, isList := errors.AsType[setting.Problems](a)
	second, isListToo := errors.AsType[setting.Problems](b)
	if isList && isListToo {
		return append(first, second...)
	}
	return errors.Join(a, b)
}

// resolveWithQuotas is resolve for a launch. Quotas that cannot be read are left for the cloud to enforce.
func (r *run) resolveWithQuotas(ctx context.Context) (*recipe, error) {
	var made *recipe
	var quotas []cloud.Quota
	var quotaErr error
	err := guard.All(func() (err error) {
		made, err = r.resolve(ctx)
		return err
	}, func() error {
		ctx, cancel := context.WithTimeout(ctx, quotaPatience)
		defer cancel()
		quotas, quotaErr = r.provider.Quotas(ctx)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot launch servers: %w", err)
	}
	if quotaErr != nil {
		r.log.Warn("cannot read the quotas", "error", quotaErr)
	}
	withQuotas := *made
	withQuotas.Quotas = quotas
	return &withQuotas, nil
}

// compose names one new server, and renders its user data.
func (r *run) compose(made *recipe, offer cloud.Offer) (cloud.Launch, error) {
	random := uuid.NewString()
	launch := cloud.Launch{Name: r.Policy.Pool.InstanceName(random), Offer: offer, Marks: cloud.Marks{
		Launch: uuid.NewString(), Zone: offer.Zone, Template: made.Template, Unattached: made.Attaches,
	}}
	var err error
	launch.UserData, err = made.template.Render(userdata.Fields{
		Name: launch.Name, AZ: offer.Zone, PoolName: r.name,
		RandomUUID: random, ShortRandomUUID: random[:cloud.NameSuffixLength],
	})
	return launch, err
}

// futureRecipe is a recipe that one goroutine may ask for early, and wait for late.
type futureRecipe struct {
	start  func()
	done   chan struct{}
	recipe *recipe
	err    error
}

func (r *run) resolveLater(ctx context.Context) *futureRecipe {
	future := &futureRecipe{done: make(chan struct{})}
	future.start = func() {
		future.start = func() {}
		r.spawn(func() {
			defer close(future.done)
			future.err = guard.Call(func() (err error) {
				future.recipe, err = r.resolveWithQuotas(ctx)
				return err
			})
		})
	}
	return future
}

func (f *futureRecipe) wait() (*recipe, error) {
	f.start()
	<-f.done
	return f.recipe, f.err
}
