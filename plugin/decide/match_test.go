package decide_test

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// behindNAT gives the node an address that the cloud does not report.
func behindNAT(_ *world, s *server) {
	s.node.Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.1")}
}

func attributes(keysAndValues ...string) change {
	return func(_ *world, s *server) { s.node.Name, s.node.Attributes = "other", pairs(keysAndValues...) }
}

func matchingBy(id, name string) change {
	return func(w *world, _ *server) { w.agent.IDAttribute, w.agent.NameAttribute = id, name }
}

// matches lists, oldest server first, the node of each, or "none".
func matches(w *world) string {
	var found []string
	for _, m := range w.merge().Servers {
		if m.Node == nil {
			found = append(found, "none")
		} else {
			found = append(found, strings.TrimPrefix(m.Node.ID, "node-"))
		}
	}
	return strings.Join(found, " ")
}

func TestOneServerAndOneNode(t *testing.T) {
	long := strings.Repeat("x", 63)
	for name, row := range map[string]struct {
		change change
		want   string
	}{
		"a domain":                 {all(behindNAT, named("worker-ab12"), hostname("worker-ab12.novalocal")), "a"},
		"another case":             {all(behindNAT, named("worker"), hostname("WORKER")), "a"},
		"a name that Nova tidies":  {all(behindNAT, named("Pool_A-01"), hostname("pool-a-01.novalocal")), "a"},
		"dots that Nova replaces":  {all(behindNAT, named("web.eu 1"), hostname("web-eu-1.novalocal")), "a"},
		"dots that are kept":       {all(behindNAT, named("web.example.org"), hostname("web.example.org")), "a"},
		"a name that is cut":       {all(behindNAT, named(long+"-tail"), hostname(long+".novalocal")), "a"},
		"cut before it is tidied":  {all(behindNAT, named("!"+long), hostname(long[1:])), "a"},
		"only a prefix":            {all(behindNAT, named("worker-1"), hostname("worker-10")), "none"},
		"nothing left of the name": {all(behindNAT, named("日本"), hostname("中国")), "none"},
		"the AWS attribute":        {all(behindNAT, attributes("unique.platform.aws.hostname", "a.novalocal")), "a"},
		"unique.hostname":          {all(behindNAT, attributes("unique.hostname", "a")), "a"},
		"the example's meta":       {all(behindNAT, hostname("other"), meta("instance_id", "ID-A")), "a"},
		"the address alone":        {hostname("other"), "a"},
		"the address, other class": {all(hostname("other"), otherClass), "none"},
		"another class":            {otherClass, "a"},
		"a namesake elsewhere":     {all(behindNAT, otherClass), "none"},
		"the recorded node":        {all(behindNAT, hostname("other"), func(_ *world, s *server) { s.Marks.Node = "node-a" }), "a"},
		"our claim":                {all(behindNAT, hostname("other"), leaving), "a"},
		"id_attribute":             {all(behindNAT, matchingBy("unique.id", ""), attributes("unique.id", " ID-A\n")), "a"},
		"id_attribute differs":     {all(matchingBy("meta.id", ""), meta("id", "id-b")), "none"},
		"id_attribute missing":     {matchingBy("meta.id", ""), "none"},
		"name_attribute":           {all(behindNAT, hostname("other"), matchingBy("", "meta.name"), meta("name", "a")), "a"},
		"name_attribute differs":   {all(matchingBy("", "meta.name"), meta("name", "b")), "none"},
		"the ID wins":              {all(matchingBy("meta.id", "meta.name"), meta("id", "id-b", "name", "a")), "none"},
		"down since":               {down, "a"},
		"down before it was made":  {all(aged(time.Minute), status(drain.Down, 61*time.Second)), "none"},
		"older than the server":    {func(_ *world, s *server) { s.Created = now }, "none"},
		"clocks that differ":       {func(_ *world, s *server) { s.node.FirstSeen = s.Created.Add(-time.Minute) }, "a"},
		"a retired server's":       {all(leaving, lastDrain(func(d *drain.Drain) { d.Claim.ServerID = "gone" })), "none"},
	} {
		w := newWorld()
		w.add("a", unrecorded, row.change)
		expect(t, name, matches(w), row.want)
	}
}

func TestRivalsForANode(t *testing.T) {
	fixed := all(unrecorded, named("fixed"), hostname("fixed"))
	long := strings.Repeat("x", 63)
	for name, row := range map[string]struct {
		build func(*world)
		want  string
	}{
		"one name, addresses decide": {func(w *world) { w.add("a b c", fixed) }, "a b c"},
		"one name, nothing decides":  {func(w *world) { w.add("a b", fixed, behindNAT) }, "none none"},
		"one name, one node":         {func(w *world) { w.add("a", fixed, behindNAT); w.add("b", fixed, unjoined) }, "none none"},
		"one name, one not joined":   {func(w *world) { w.add("a", fixed, unjoined); w.add("b", fixed) }, "none b"},
		"tails that are cut off": {func(w *world) {
			w.add("a b", unrecorded, hostname(long), func(_ *world, s *server) { s.Name = long + s.Name })
		}, "a b"},
		"one address, names decide": {func(w *world) {
			w.add("a b", unrecorded, behindNAT, func(_ *world, s *server) { s.Addresses = s.node.Addresses })
		}, "a b"},
		"the ID beats the name": {func(w *world) {
			w.add("a", unrecorded, hostname("b"), behindNAT, meta("instance_id", "id-a"))
			w.add("b", unjoined)
		}, "a none"},
		"it joined again as a new node": {func(w *world) { w.add("a", down); w.addNode("a").ID = "node-again" }, "again"},
		"the latest of its down selves": {func(w *world) {
			w.add("a", unrecorded, behindNAT, down)
			again := w.addNode("a")
			again.ID, again.Status = "node-again", drain.Down
		}, "again"},
		"two live nodes": {func(w *world) { w.addNode("a").ID = "node-twin"; w.add("a", unrecorded, behindNAT) }, "none"},
		"the name of one being deleted": {func(w *world) {
			w.add("a", fixed, leaving, inState(cloud.Deleting))
			w.add("b", fixed, booting)
		}, "a none"},
	} {
		w := newWorld()
		row.build(w)
		expect(t, name, matches(w), row.want)
		slices.Reverse(w.servers)
		slices.Reverse(w.Nodes)
		expect(t, name+", listed backwards", matches(w), row.want)
	}
}

// Each row asks whether the server a, which has no live node, may be deleted without a drain.
func TestDeletingUndrained(t *testing.T) {
	const lookalike, partition, unproven = "has its ID, name or address", "may be a partition", "no server of the pool matches any node"
	with := func(names string, changes ...change) change {
		return func(w *world, _ *server) { w.add(names, changes...) }
	}
	foreign := func(edit func(*drain.Node, *server)) change {
		return func(w *world, s *server) {
			node := w.addNode("foreign")
			node.Class, node.FirstSeen = "other", ago(100*time.Hour)
			edit(node, s)
		}
	}
	sameAddress := foreign(func(n *drain.Node, s *server) { n.Addresses = s.Addresses })
	ratedDown := func(w *world, s *server) { s.memory.RatedDown = true }
	unmatched := func(age time.Duration) change {
		return func(w *world, _ *server) { w.addNode("odd").FirstSeen = ago(age) }
	}
	for name, row := range map[string]struct {
		change change
		doubt  string
	}{
		"it never joined":              {all(unjoined, with("b")), ""},
		"os-nova's has yet to join":    {all(booting, byHand, with("b")), "another cluster's"},
		"a live node has its address":  {all(unjoined, with("b"), sameAddress), lookalike},
		"a live node has its name":     {all(unjoined, with("b"), foreign(func(n *drain.Node, _ *server) { n.Name = "A.novalocal" })), lookalike},
		"a live node has its ID":       {all(unrecorded, behindNAT, hostname("x"), meta("instance_id", "id-a"), matchingBy("meta.id", "")), lookalike},
		"a disconnected node has it":   {all(unjoined, with("b"), foreign(func(n *drain.Node, _ *server) { n.Name, n.Status = "a", drain.Disconnected })), lookalike},
		"a down node has it":           {all(unjoined, with("b"), foreign(func(n *drain.Node, _ *server) { n.Name, n.Status = "a", drain.Down })), ""},
		"down, and a live one has it":  {all(down, with("b"), sameAddress), lookalike},
		"stopped, and a live one has":  {all(stopped, with("b"), sameAddress), ""},
		"its node is not known":        {all(forgotten, with("b")), "another cluster's"},
		"not known, but it is stopped": {all(forgotten, inState(cloud.Stopped), ratedDown), ""},
		"one of two is down":           {all(down, with("b")), ""},
		"two of ten are down":          {all(down, with("b", down), with("c d e f g h i j")), ""},
		"two of nine are down":         {all(down, with("b", down), with("c d e f g h i")), partition},
		"down and disconnected":        {all(down, with("b", status(drain.Disconnected, 0)), with("c")), partition},
		"all are down, it is stopped":  {all(stopped, with("b c", down)), ""},
		"the others are being deleted": {all(down, with("b c", down, inState(cloud.Deleting))), ""},
		"no match, os-nova's":          {all(booting, byHand), unproven},
		"no match, ours":               {unjoined, ""},
		"no match, a later unmatched":  {all(unjoined, unmatched(time.Hour), unmatched(48*time.Hour)), unproven},
		"no match, an older unmatched": {all(unjoined, unmatched(48*time.Hour)), ""},
		"no match, beside os-nova's":   {all(unjoined, with("b", unjoined, byHand)), unproven},
		"no match, the wrong Nomad":    {all(unjoined, with("b", forgotten)), unproven},
		"a match, a later unmatched":   {all(unjoined, with("b"), unmatched(time.Hour)), ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.add("a", deletingStopped, row.change)
			pool := w.merge()
			expectText(t, "doubt", decide.WhyUnsafe(pool, pool.Server("id-a")), row.doubt)
			chosen := decide.Decide(pool, state.Exactly(0))
			expect(t, "retired", slices.ContainsFunc(chosen.Remove, func(r state.Removal) bool { return r.Name == "a" }), row.doubt == "")
			if row.doubt != "" {
				expectText(t, "why it falls short", chosen.WhyShort, row.doubt)
				expect(t, "faulty", chosen.Faulty, true)
			}
		})
	}
}

var separators, punctuation = regexp.MustCompile(`[ _.]`), regexp.MustCompile(`[^\w-]`)

// novaHostname is how Nova makes an ASCII name into a host name.
func novaHostname(name string) string {
	name = separators.ReplaceAllString(name[:min(len(name), 63)], "-")
	return strings.Trim(strings.ToLower(punctuation.ReplaceAllString(name, "")), "-")
}

func FuzzHostNames(f *testing.F) {
	for _, name := range []string{"Pool_A-01", "web.example.org", "-a b-", "...", "", "é\xff", strings.Repeat("ab!", 30)} {
		f.Add(name, "novalocal")
	}
	f.Fuzz(func(t *testing.T, name, domain string) {
		find := func(host string) string {
			w := newWorld()
			w.add("a", unrecorded, behindNAT, named(name), hostname(host))
			return matches(w)
		}
		find(domain) // anything at all may be a node's name
		host := novaHostname(name)
		if host == "" || strings.ContainsFunc(name, func(r rune) bool { return r > '~' }) {
			return
		}
		for _, own := range []string{host, strings.ToUpper(host), host + "." + domain} {
			expect(t, "the node of "+name+" named "+own, find(own), "a")
		}
		if len(host) < 63 {
			expect(t, "the node of "+name+" with a longer name", find(host+"0"), "none")
		}
	})
}

func TestIndexServesTheNextMergeOnlyWhileNodesAndAttributesAreTheSame(t *testing.T) {
	w, store := newWorld(), new(state.Store)
	a := w.add("a", unrecorded, behindNAT)
	merge := func(agent *config.Agent) *state.Pool {
		reading, settings := w.reading()
		settings.Agent = agent
		return store.Pool(w.policy.Pool.Name).Merge(reading, settings, now)
	}
	first := merge(&w.agent).Index

	w.policy.Pool.Name, a.Pool = "another", "another"
	if merge(&w.agent).Index != first {
		t.Error("another pool of the same cluster made an index of its own")
	}
	if merge(&config.Agent{IDAttribute: "unique.hostname"}).Index == first {
		t.Error("an index was used under another id_attribute")
	}

	merge(&w.agent)
	renamed := *a.node
	renamed.Name, renamed.Attributes = "b", drain.Properties{}
	w.Nodes, a.Name = []*drain.Node{&renamed}, "b"
	expect(t, "the node, under its new name", merge(&w.agent).Servers[0].NodeID(), renamed.ID)
}
