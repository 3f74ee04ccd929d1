package cli

import (
	"encoding/pem"
	"net/http"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// world.run fails on any write, and making a token is one.
func TestCommandsMakeNoIntroToken(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.policy["intro_token"] = "true"
		w.run("check").want(t, exitOK, "does not hold the token", "1 warning")
		w.template += "token: {{ .IntroToken | base64 }}\n"
		w.run("check").want(t, exitOK, "only a node with the server's name", "1 warning")
		w.template += "name: {{ toJSON .Name }}\n"
		w.run("check").want(t, exitOK, "it makes introduction tokens", `node pool "default"`, "0 warnings")
		w.run("plan", "-count", "2").want(t, exitOK)

		w.nomad.Wire().Intercept(func(request sim.Request) (fault sim.Fault) {
			if strings.HasSuffix(request.Path, "introduction-token") {
				fault.Status = http.StatusNotFound
			}
			return fault
		})
		w.run("check").want(t, exitFailed, "intro_token = true", "Nomad 1.11 or later", "1 error")

		delete(w.policy, "user_data_template")
		w.run("check", "-offline").want(t, exitFailed, "a server gets its token in its user data")
	})
}

func TestSizeOfUserDataCountsTheIntroToken(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.template = "#!/bin/sh\n{{ range 100 }}{{ $.IntroToken }}{{ end }}"
		w.run("check", "-offline").want(t, exitOK)
		w.policy["intro_token"] = "true"
		w.run("check", "-offline").want(t, exitFailed, "and the cloud takes")
	})
}

func TestTemplateEnv(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.template = "#!/bin/sh\n" + `{{ env "JOIN" "fallback" }}`
		for value, want := range map[string]string{
			"": "", "OTHER, JOIN": "",
			"OTHER": `line 2: env "JOIN" is not in the agent's template_env`, "join": "is not in", "none": "is not in",
			"none,JOIN": "stands alone", "JO*": `"JO*" is not the name of a variable`, "$JOIN": "is not the name",
		} {
			w.agent["template_env"] = value
			if got := w.run("check", "-offline"); want == "" {
				got.want(t, exitOK)
			} else {
				got.want(t, exitFailed, want, "1 error")
			}
		}
	})
}

func pemOf(kind, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(strings.Repeat(content, 20))}))
}

func TestCheckRefusesOurCredentialsInUserData(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.agent[w.secretKey] = planted + `-"cloud"`
		w.env["COPY"] = w.agent[w.secretKey]
		w.env["NOMAD_CLIENT_KEY"] = w.write("key.pem", pemOf("EC PRIVATE KEY", "ours"))
		w.write("other.pem", pemOf("EC PRIVATE KEY", "other"))
		w.env["OS_CERT"] = w.write("both.pem", pemOf("CERTIFICATE", "public")+pemOf("PRIVATE KEY", "private"))
		w.env["CERTIFICATE"], w.env["KEY"] = pemOf("CERTIFICATE", "public"), pemOf("PRIVATE KEY", "private")
		w.env["NOMAD_ADDR"] = "http://agent:" + planted + "-basic@nomad.invalid"
		ours := map[string]string{"os-nova": "OpenStack password", "exoscale": "Exoscale API secret"}[w.driver]
		for text, want := range map[string]string{
			`{{ env "NOMAD_TOKEN" }}`:                          "Nomad token",
			`{{ env "NOMAD_TOKEN" | printf "a=%s" | base64 }}`: "Nomad token",
			`{{ env "COPY" | toJSON }}`:                        ours,
			`{{ file "key.pem" | indent 2 }}`:                  "TLS key for Nomad",
			`{{ file "other.pem" | indent 2 }}`:                "",
			`{{ if env "NOMAD_TOKEN" }}acl{{ end }}`:           "Nomad token",
			`{{ env "NOMAD_ADDR" }}`:                           "password for Nomad",
			`{{ env "KEY" | toJSON }}`:                         "TLS key for OpenStack",
			`{{ env "CERTIFICATE" }}`:                          "",
			// None of these is set here, but the agent may have them.
			`{{ env "UNSET" }} {{ env "OS_PASSWORD" }}`:    "OpenStack password",
			`{{ env "OS_APPLICATION_CREDENTIAL_SECRET" }}`: "OpenStack application credential",
			`{{ env "OS_AUTH_TOKEN" "" }}`:                 "OpenStack token",
			`{{ env "OS_CLIENT_SECRET" }}`:                 "OIDC client secret",
			`{{ env "EXOSCALE_API_SECRET" }}`:              "Exoscale API secret",
			`{{ env "NOMAD_HTTP_AUTH" }}`:                  "password for Nomad",
		} {
			w.template = "#!/bin/sh\n" + text
			if got := w.run("check", "-offline", "-strict"); want == "" {
				got.want(t, exitOK)
			} else {
				got.want(t, exitFailed, "the plugin's own "+want+",", "a credential of their own", "1 error, 0 warnings")
			}
		}
	})
}

func TestCheckKnowsCredentialsFromTheCloudsOwnFiles(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		delete(w.agent, w.secretKey)
		if w.driver == "os-nova" {
			w.agent["cloud"] = "ours"
			w.env["OS_CLIENT_CONFIG_FILE"] = w.write("login", "clouds: {ours: {auth: {password: "+planted+"-file}}}")
		} else {
			delete(w.agent, "api_key")
			w.agent["account"] = "ours"
			w.agent["config_file"] = w.write("login", "[[accounts]]\nname = 'ours'\nkey = 'EXO1'\nsecret = '"+planted+"-file'\n")
		}
		w.template = "#!/bin/sh\n" + `{{ file "login" }}`
		w.run("check", "-offline").want(t, exitFailed, `file "login" holds the plugin's own`, "1 error")
	})
}

func TestCheckWithALoginReportsOurCredentialOnce(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.template = "#!/bin/sh\n" + `{{ env "NOMAD_TOKEN" }}`
		for _, allowed := range []string{"", "NOMAD_TOKEN", "none"} {
			w.agent["template_env"] = allowed
			w.run("check").want(t, exitFailed, "the plugin's own Nomad token", "1 error")
		}
	})
}
