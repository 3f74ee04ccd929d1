package exoscale_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	secretLine = `password: "hush & tell"`
	secretData = "#cloud-config\n  " + secretLine + "\ntoken = hush-0123456789abcdef # to join\n# ??????>>>>>>??????>>>>>>\n"
)

var allHidden = regexp.MustCompile(`bad:( \(hidden\);?)+$`)

func echoing(message string) sim.Fault {
	body, _ := json.Marshal(keys{"message": message})
	return sim.Fault{Status: 400, Body: string(body)}
}

// secretLaunch is of a policy with a private network, so that Attach starts it.
func (f *fixture) secretLaunch(userData []byte) (cloud.Provider, cloud.Launch) {
	p := f.provider(withNetwork)
	launch := f.stoppedLaunch(p)
	launch.UserData = userData
	return p, launch
}

func (f *fixture) hides(what string, err error) {
	f.Helper()
	if text := fmt.Sprint(err); !allHidden.MatchString(text) {
		f.Errorf("%s: got %q, want the secret hidden", what, text)
	}
}

func TestNoFormOfASecretIsEchoed(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, launch := f.secretLaunch([]byte(secretData))
		encoded := base64.StdEncoding.EncodeToString(launch.UserData)
		unpadded := strings.TrimRight(encoded, "=")
		asJSON, _ := json.Marshal(secretLine)
		for name, echo := range map[string]string{
			"all of it":       strings.TrimSpace(secretData),
			"a line":          secretLine,
			"a quoted line":   strings.ReplaceAll(secretLine, `"`, `\"`),
			"a line in JSON":  string(asJSON[1 : len(asJSON)-1]),
			"a token":         "hush-0123456789abcdef",
			"base64":          encoded,
			"base64, cut":     encoded[8:70],
			"base64 in JSON":  strings.NewReplacer("/", `\/`, "+", `\u002b`).Replace(unpadded),
			"base64 in a URL": url.QueryEscape(unpadded),
			"the API key":     f.cloud.AgentConfig()["api_key"],
			"the API secret":  f.cloud.AgentConfig()["api_secret"],
			"a signature":     "signature=aGVsbG8%3D",
		} {
			f.breakWhere(sim.Request{Op: sim.OpCreate}, echoing("bad:\x1b\r"+echo))
			_, err := p.Create(f.Context(), launch)
			f.hides(name, err)
		}
	})
}

func TestNoLaterFaultEchoesUserData(t *testing.T) {
	const message = "bad: " + secretLine
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	zipper.Write([]byte(secretData))
	zipper.Close()
	for _, operation := range []string{"create-instance", "attach-instance-to-private-network", "start-instance"} {
		simulate(t, func(f *fixture) {
			p, launch := f.secretLaunch(zipped.Bytes())
			f.cloud.FailOperations(operation, "fault", message)
			ref, err := p.Create(f.Context(), launch)
			f.must(err)
			f.hides(operation, p.Attach(f.Context(), f.get(p, ref)))
		})
	}
	simulate(t, func(f *fixture) {
		p, launch := f.secretLaunch([]byte(secretData))
		ref, err := p.Create(f.Context(), launch)
		f.must(err)
		f.must(p.Attach(f.Context(), f.get(p, ref)))

		f.restart()
		p = f.provider()
		f.breakWhere(sim.Request{Op: sim.OpMark}, echoing(message))
		f.hides("a mark after a restart", p.Mark(f.Context(), ref, cloud.Marks{Node: "n"}.Labels()))
		f.cloud.FailOperations("delete-instance", "fault", message)
		f.must(p.Delete(f.Context(), ref))
		f.settle()
		f.hides("a delete after a restart", f.get(p, ref).Fault)
	})
}
