package decide

import "github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"

// addOutlook cuts the orders down to what the goal allows. It then says what is learnt of the agent's limits, and how other
// pools should take this one.
func addOutlook(sizing *state.Sizing, p *state.Pool, goal state.Goal) {
	answers, outlook, count := p.Memory.Answers, withDepartures(p, sizing.Timers), p.Count
	if goal.Advice {
		grows := len(sizing.Orders)+sizing.Reopened > 0 && !sizing.TooSoon
		sizing.Answers = answers.AfterQuery(count, sizing.Needed+sizing.StayClosed, grows, p.Now)
		outlook.Limits.Servers = min(outlook.Limits.Servers, sizing.Answers.Room(count))
		sizing.Outlook = outlook
		return
	}
	to := countWithin(p, *goal.Count, sizing.Needed)
	sizing.Orders = sizing.Orders[:min(len(sizing.Orders), max(to-count-sizing.Reopened, 0))]
	if !goal.Again {
		answers = answers.AfterScale(count, wantedBy(*goal.Count, count))
	}
	outlook = outlook.WithOrders(sizing.Orders)
	if p.Recipe != nil && p.Recipe.Quotas != nil {
		answers = answers.WithQuotas(outlook.Limits.Quotas, count+len(outlook.Servers)-len(p.Servers), p.Now)
	}
	outlook.Limits.Servers = answers.Room(to)
	sizing.Answers, sizing.Outlook = answers, outlook
}

// wantedBy returns the count that the agent has asked for, which is the end of the span that the pool is not at.
func wantedBy(span state.CountRange, count int) int {
	if span.Max > count {
		return span.Max
	}
	return span.Min
}

// withDepartures returns the pool without what is Local, and with the servers that are going to leave marked so.
func withDepartures(p *state.Pool, timers map[string]state.Timers) *state.Pool {
	outlook, servers := *p, make([]state.Server, len(p.Servers))
	outlook.Local, outlook.Servers = nil, make([]*state.Server, len(servers))
	mayGo := p.Count - p.Floor(0)
	for i, s := range p.Servers {
		servers[i] = *s
		copied := &servers[i]
		copied.Predecessor, copied.Successor, copied.Retired = nil, nil, isRetired(p, s)
		if copied.Unneeded = !timers[s.ID].UnneededSince.IsZero() && mayGo > 0 && p.WhyUnavailable == "" && !p.DryRun; copied.Unneeded {
			mayGo--
		}
		outlook.Servers[i] = copied
	}
	return &outlook
}
