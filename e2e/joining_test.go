package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/userdata"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

var signedToken = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)

func hasIntroductions(t *testing.T) bool {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a real Nomad")
	}
	has, err := nomadtest.HasIntroductions(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return has
}

// TestExamplesJoinASecureCluster runs each example as it is shipped, with ACLs, mTLS and strict introduction.
// A client has no certificate and no token but those in its user data.
func TestExamplesJoinASecureCluster(t *testing.T) {
	t.Parallel()
	if !hasIntroductions(t) {
		t.Skip("needs Nomad 1.11")
	}
	for _, name := range []string{harness.OpenStack, harness.Exoscale} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStack(t, harness.SecureNomad)
			c := s.startCloud(name)
			options := example(c, c.SecureExamplePolicy().Set(map[string]string{"scale_in_after": "2s", "replace_on_drift": "true"}))
			s.must(options.LogIn(t.Context(), s.nomad))
			if got := (build{plugins: pluginDir}).run(t, s.workspace(options), "check -config agent.hcl"); got.exitCode != 0 ||
				!strings.Contains(got.stdout, "it makes introduction tokens") || strings.Contains(got.stdout, "plugin's own") {
				t.Errorf("check: %s", got)
			}
			agent := s.startAgent(options)

			s.run(harness.Service{Name: "web", Count: 1, MemoryMB: 64, StopTime: time.Second})
			s.must(s.settled(c, workerClass, 1))
			token := signedToken.FindString(string(c.Machines()[0].UserData))
			// A name is in a token twice, and may be 63 bytes long.
			if sample := (userdata.Source{IntroToken: true}).SampleToken(); token == "" || len(token)+2*63*4/3 > len(sample) {
				t.Errorf("the token has %d bytes, and the size of user data is checked with %d", len(token), len(sample))
			}
			_, _, err := s.nomad.API().Jobs().Deregister("web", false, nil)
			s.must(err)
			s.await("the pool is empty", func() error { return s.settled(c, workerClass, 0) })

			keyLine := strings.Split(s.nomad.ClientCertificate().Key, "\n")[1]
			for _, words := range []string{token, keyLine, options.NomadToken, "ermission denied", "plugin's own", "drift"} {
				for _, entry := range agent.Log.Entries() {
					// The agent logs the policy, which names replace_on_drift.
					if strings.Contains(strings.ReplaceAll(entry.String(), "replace_on_drift", ""), words) {
						t.Errorf("the log says %s", entry)
					}
				}
			}
		})
	}
}

func TestOlderNomadRefusesIntroTokensClearly(t *testing.T) {
	t.Parallel()
	if hasIntroductions(t) {
		t.Skip("needs a Nomad before 1.11, in NOMAD_BIN")
	}
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	options := example(c, c.SecureExamplePolicy().FollowDial())
	if got := (build{plugins: pluginDir}).run(t, s.workspace(options), "check -config agent.hcl"); got.exitCode != 1 || !strings.Contains(got.stdout, "Nomad 1.11") {
		t.Errorf("check: %s", got)
	}
	agent := s.startAgent(options)
	s.dial.Set(1)
	t.Log(s.awaitLine(&agent.Log, "[error]", "intro_token", "Nomad 1.11", "remove the key"))
	s.must(s.settled(c, workerClass, 0))
}
