package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
)

const whyTimeout = time.Minute

var whyCommand = command{
	name: "why", arguments: "JOB | SERVER", flags: whyFlags, takesServers: true, configIsOptional: true, run: (*invocation).showWhy,
	summary: "Say what a waiting job will get and when, or what keeps a server and when it goes",
	details: "It reads what the running plugin has recorded under state_path, and needs only a Nomad token that can read that.\n" +
		"Without -config it finds Nomad by NOMAD_ADDR, NOMAD_TOKEN and the like.\n" + naming +
		"Exits 3 if the job waits, and 1 if the record cannot tell.",
}

type whyOptions struct{ namespace string }

func whyFlags(flags *flag.FlagSet, o *options) {
	fileFlags(flags, o)
	flags.StringVar(&o.whyOf.namespace, "namespace", "", "Take only a job of this `namespace`")
}

// recordedPool is all that a running plugin has stored about a pool.
type recordedPool struct {
	name   string
	record record.Record
	// explanation is nil for a pool that is not sized by demand.
	explanation *record.Explanation
	// doubt says why it may be out of date, or is empty.
	doubt string
}

// whyView is the JSON that docs/reference/cli.md promises.
type whyView struct {
	Work     []workAnswer   `json:"work"`
	Servers  []serverAnswer `json:"servers"`
	Findings findings       `json:"findings"`
}

func (in *invocation) showWhy() int {
	if len(in.servers) != 1 {
		return in.misuse("name one job or server")
	}
	ctx, cancel := context.WithTimeout(context.Background(), whyTimeout)
	defer cancel()
	name, view := in.servers[0], whyView{Work: []workAnswer{}, Servers: []serverAnswer{}}
	pools := in.recordedPools(ctx)
	for _, p := range pools {
		if p.doubt != "" {
			in.about("pool "+p.name).add(levelWarning, topicRecord, "%s", p.doubt)
		}
		view.Work = addWork(view.Work, p.workOf(name, in.whyOf.namespace))
		view.Servers = append(view.Servers, p.serversNamed(name)...)
	}
	if len(pools) > 0 && len(view.Work)+len(view.Servers) == 0 {
		if doubt := whyUnknown(pools); doubt != "" {
			in.about(name).add(levelError, topicRecord, "%s", doubt)
		} else {
			in.say(plain, "No job %q waits for a node, and no pool has such a server. A new wait shows within 15 seconds; "+
				"`nomad job status` has the other causes of one.", name)
		}
	}
	exitCode := in.exitCode(slices.ContainsFunc(view.Work, func(w workAnswer) bool { return w.Kind == "blocked" }))
	if view.Findings = in.findings.remarkable(); in.json {
		return in.writeJSON(view, exitCode)
	}
	in.printerTo(in.Stderr).findings(view.Findings)
	out, now := in.printerTo(in.Stdout), time.Now()
	for _, w := range view.Work {
		w.write(out, now)
	}
	for _, s := range view.Servers {
		s.write(out)
	}
	return exitCode
}

// whyUnknown says why a name that no record has may wait all the same, or "".
func whyUnknown(pools []recordedPool) string {
	explained := slices.DeleteFunc(slices.Clone(pools), func(p recordedPool) bool { return p.explanation == nil })
	switch {
	case slices.ContainsFunc(pools, func(p recordedPool) bool { return p.doubt != "" }):
		return "no pool's record has such a server or job, but the record may be out of date"
	case len(explained) == 0:
		return "no pool's record has such a server, and no pool has size_by_demand, so none buys for a job"
	case slices.ContainsFunc(explained, func(p recordedPool) bool { return p.explanation.Cut }):
		return "it is not in the record, which has no room for all of this pool's servers and jobs; status shows them all"
	}
	return ""
}

// recordedPools reads those of the files, or without any all that the token can see.
func (in *invocation) recordedPools(ctx context.Context) (pools []recordedPool) {
	read := func(about reporter, found record.Found) {
		pool, err := readRecorded(ctx, found)
		if !about.failed(topicRecord, err) {
			pools = append(pools, pool)
		}
	}
	if len(in.configPaths)+len(in.policyPaths) == 0 {
		about := in.about("Nomad")
		nomad, err := in.nomadByEnvironment()
		if about.failed(topicNomad, err) {
			return nil
		}
		defer nomad.Close()
		all, err := record.Find(ctx, nomad)
		all = slices.DeleteFunc(all, func(found record.Found) bool { return in.only != "" && found.Pool != in.only })
		if !about.failed(topicNomad, err) && len(all) == 0 {
			about.add(levelError, topicRecord, "the token can see no such pool's record; the agent must have run, with a state_path in its target block, "+
				"and the token needs the right to read the variables under it")
		}
		for _, found := range all {
			read(in.about("pool "+found.Pool), found)
		}
		return pools
	}
	open := in.openRecords()
	defer closeAll(open)
	for _, p := range open {
		if p.settings != nil {
			read(p.reporter, record.Found{Client: p.records(), Pool: p.name()})
		}
	}
	return pools
}

func readRecorded(ctx context.Context, found record.Found) (p recordedPool, err error) {
	p.name = found.Pool
	if p.record, err = found.Read(ctx, p.name); err != nil {
		return p, err
	}
	silence, err := found.Silence(ctx, p.name, p.record)
	if err != nil {
		return p, err
	}
	running := p.record.Running
	switch {
	case running == nil:
		p.doubt = "no plugin has run it yet, unless as a dry run"
		return p, nil
	case !running.Stopped.IsZero():
		p.doubt = "its plugin stopped at " + moment(running.Stopped) + ", and none has run since, unless as a dry run, so nothing is bought or released"
	case silence > 0:
		p.doubt = fmt.Sprintf("its plugin has sent no heartbeat for %s, so nothing may be bought or released", silence.Truncate(time.Second))
	default:
		p.doubt = blindness(running.Stuck)
	}
	p.explanation, err = currentExplanation(ctx, found, running)
	return p, err
}

// blindness says why a plugin that runs has decided nothing lately, or is empty.
func blindness(stuck []record.Obstacle) string {
	for _, o := range stuck {
		if o.What == string(report.Look) || o.What == string(report.Demand) {
			return fmt.Sprintf("nothing has been decided since %s: %s", moment(o.Since), o.Why)
		}
	}
	return ""
}

// currentExplanation leaves out that of an earlier policy, which may have been the last to be sized by demand.
func currentExplanation(ctx context.Context, found record.Found, running *record.Running) (*record.Explanation, error) {
	explanation, err := found.Explanation(ctx, found.Pool)
	if explanation == nil || explanation.Policy != running.Policy {
		return nil, err
	}
	return explanation, nil
}

// troubles returns what holds the pool up, for people.
func (p recordedPool) troubles() (texts []string) {
	for _, o := range cmp.Or(p.record.Running, &record.Running{}).Stuck {
		if o.What != string(report.UsageLog) {
			texts = append(texts, strings.TrimSuffix(o.What+": "+o.Why, ": "))
		}
	}
	return texts
}
