package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting/sizelist"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/replay"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	topicReplay = "replay"
	usualBoot   = time.Minute
)

// replayRun is what one replay plays, and what came of it.
type replayRun struct {
	history *replay.History
	// offers has the sizes' whole room, and the policy what system jobs leave of it.
	offers     []replay.Offer
	policy     replay.Policy
	percentage *replay.Policy
	settings   []replay.Setting
	tariff     replay.Tariff
	study      replay.Study
}

// prepareReplay takes a nil policy for a user who has none yet.
func (in *invocation) prepareReplay(own *policy, about reporter) (r *replayRun, err error) {
	r = new(replayRun)
	if r.history, err = in.readHistory(own, about); err != nil {
		return nil, err
	}
	catalog := replay.Catalog{Given: in.replay.sizes, Seen: r.history.Sizes}
	if own != nil {
		declared := own.settings.Demand.NodeResources
		catalog.Names, catalog.Declared, catalog.PriceOf = own.sizeTexts(), replay.Size{MHz: declared.CPU, MB: declared.MemoryMB}, own.settings.Prices.Of
	}
	if err := r.chooseOffers(catalog, about); err != nil {
		return nil, err
	}
	boot := cmp.Or(in.replay.boot, r.history.Boot)
	if boot == 0 {
		about.add(levelNote, topicReplay, "the log shows no boot, so one takes %s; give yours with -boot", replay.Short(usualBoot))
	}
	r.policy = replay.ByDemand(cmp.Or(boot, usualBoot), replay.Less(r.offers, r.history.Overhead)...)
	if own != nil {
		r.adopt(own, about)
	}
	r.chooseSettings(in.replay)
	r.choosePercentage(in.replay.percent, about)
	r.chooseTariff(catalog, about)
	return r, nil
}

func (in *invocation) readHistory(own *policy, about reporter) (*replay.History, error) {
	var since time.Time
	if in.replay.since > 0 {
		since = time.Now().Add(-in.replay.since)
	}
	pool, exact := in.only, in.only != ""
	if own != nil {
		pool, exact = own.settings.Pool.Name, false
	}
	if in.replay.pool != nil {
		pool, exact = *in.replay.pool, true
	}
	history, err := replay.Read(in.replay.log, pool, exact, since)
	if err != nil {
		return nil, withFixForMissingLog(err)
	}
	if own != nil && history.Pool != pool && history.Pool != "" {
		about.add(levelNote, topicReplay, "the log has no pool %q, so its only one, %q, is replayed", pool, history.Pool)
	}
	if len(history.Gaps) > 0 {
		about.add(levelNote, topicReplay, "the log has %s, in which no cost is counted", counted(len(history.Gaps), "gap"))
	}
	return history, nil
}

// sizeTexts returns the sizes and patterns that the policy lists, under whichever key its cloud has for them.
func (p *policy) sizeTexts() (texts []string) {
	for _, key := range p.settings.ServerSpec.Keys() {
		if key.Idea == setting.IdeaSize && len(texts) == 0 {
			key.Field = setting.List(&texts)
			_, _ = setting.Parse([]setting.Key{key}, p.Config, config.Separator(p.Config)) // it has passed once already
		}
	}
	for i, text := range texts {
		if !sizelist.IsPattern(text) {
			texts[i] = p.settings.ServerSpec.FullSizeName(text)
		}
	}
	return texts
}

func (r *replayRun) chooseOffers(catalog replay.Catalog, about reporter) error {
	var unknown []string
	if r.offers, unknown = catalog.Offers(); len(r.offers) == 0 {
		return errors.New("neither the log nor a policy's node_resources shows what a node offers; add -sizes " + replay.OffersForm)
	}
	if len(unknown) > 0 {
		about.add(levelWarning, topicReplay, "the policy's %s is left out, as the log has no such server; describe it with -sizes", strings.Join(unknown, ", "))
	}
	if work := r.history.TooLarge(replay.Less(r.offers, r.history.Overhead)); work != nil {
		beside := ""
		if r.history.Overhead != (replay.Size{}) {
			beside = fmt.Sprintf(" beside the system jobs' %s", r.history.Overhead)
		}
		return fmt.Errorf("no size holds the %s of %s%s; add one with -sizes", work.Size, state.JobName(work.Job), beside)
	}
	return nil
}

// adopt takes the user's keys and limits. A policy that is not sized by demand is played as if it were.
func (r *replayRun) adopt(own *policy, about reporter) {
	p, first := r.policy, r.policy.Offers[0]
	p.Keys, p.Parser, p.Min, p.Max = own.Config, own.target.parser, own.Min, own.Max
	p = p.With("node_resources", fmt.Sprintf("cpu=%d%smemory=%d", first.MHz, cmp.Or(config.Separator(own.Config), ","), first.MB))
	if own.byDemand() {
		evaluation := own.Evaluation
		p.Interval, p.Cooldown, p.CooldownOnScaleUp = cmp.Or(max(evaluation.Interval, 0), p.Interval), evaluation.Cooldown, evaluation.CooldownOnScaleUp
		r.study.Own = &replay.Setting{ScaleInAfter: own.settings.Demand.ScaleInAfter, Headroom: setting.Clean(own.Config[replay.KeyHeadroom])}
	} else {
		about.add(levelNote, topicReplay, "the policy lacks size_by_demand, so it is played with that, an evaluation_interval of %s and a cooldown of %s", p.Interval, p.Cooldown)
		p = p.With("size_by_demand", "true")
		for _, implied := range []string{"require_fit", "node_filter_ignore_drain", "node_filter_ignore_init", "wait_for_join"} {
			p = p.With(implied, "")
		}
	}
	r.policy, r.tariff.Period = p, own.settings.Demand.BillingPeriod
}

func (r *replayRun) chooseSettings(o replayOptions) {
	afters, headrooms := slices.Clone(o.scaleInAfters), o.headrooms
	if afters == nil {
		if afters = replay.UsualScaleInAfters(); r.study.Own != nil {
			afters = append(afters, r.study.Own.ScaleInAfter)
		}
	}
	if headrooms == nil {
		headrooms = r.history.UsualHeadrooms(r.policy.Offers, config.Separator(r.policy.Keys))
		if r.study.Own != nil && !slices.Contains(headrooms, r.study.Own.Headroom) {
			headrooms = append(headrooms, r.study.Own.Headroom)
		}
	}
	slices.Sort(afters)
	afters = slices.Compact(afters)
	for _, headroom := range headrooms {
		for _, after := range afters {
			r.settings = append(r.settings, replay.Setting{ScaleInAfter: after, Headroom: headroom})
		}
	}
}

func (r *replayRun) choosePercentage(percent int, about reporter) {
	largest := r.history.Largest()
	switch i := slices.IndexFunc(r.policy.Offers, func(o replay.Offer) bool { return o.Holds(largest) }); {
	case percent == 0:
	case i < 0:
		about.add(levelNote, topicReplay, "the percentage policy is left out, since it has one size, and none holds all the work")
	default:
		r.percentage = new(r.policy.ByPercentage(r.policy.Offers[i], percent, percentCooldown))
	}
}

// chooseTariff gives the log's servers the prices of the replay, or a change of price would pass for a saving.
func (r *replayRun) chooseTariff(catalog replay.Catalog, about reporter) {
	all := slices.Clone(r.offers)
	for i := range r.history.Leases {
		lease := &r.history.Leases[i]
		lease.Offer = catalog.Priced(lease.Offer)
		// Only a server that never joined has neither a price nor a size.
		if lease.Size != (replay.Size{}) {
			all = append(all, lease.Offer)
		}
	}
	if i := slices.IndexFunc(all, func(o replay.Offer) bool { return o.Price == 0 }); i >= 0 {
		about.add(levelNote, topicReplay, "%s has no price, so cost is in hours of %s, with other sizes in proportion; add prices to the policy or to -sizes",
			all[i].Name, r.offers[0].Name)
		r.tariff.Unit = r.offers[0].Size
	}
	r.study.Actual = r.history.Actual(r.tariff)
}
