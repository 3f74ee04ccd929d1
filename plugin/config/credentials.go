package config

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// Credentials returns what the plugin logs in with. It reads files. Without an agent, it knows only Nomad's in the environment.
//
// The environment counts even where the config overrides it, and for every cloud, since the agent's other targets share it.
func (a *Agent) Credentials(getenv func(string) string) []cloud.Credential {
	a = cmp.Or(a, new(Agent))
	const token, httpAuth = "NOMAD_TOKEN", "NOMAD_HTTP_AUTH"
	all := []cloud.Credential{{
		Name: "Nomad token", Variables: []string{token},
		Values: []string{a.Nomad.Token, getenv(token)},
	}, {
		Name: "password for Nomad", Variables: []string{httpAuth},
		Values: []string{passwordOf(a.Nomad.HTTPAuth), passwordOf(getenv(httpAuth)), passwordIn(a.Nomad.Address), passwordIn(getenv("NOMAD_ADDR"))},
	}, {
		Name:   "TLS key for Nomad",
		Values: []string{setting.PrivateKey(a.Nomad.ClientKey), setting.PrivateKey(getenv("NOMAD_CLIENT_KEY"))},
	}}
	if a.Account != nil {
		all = append(all, a.Account.Credentials(getenv)...)
	}
	for _, driver := range a.OtherDrivers {
		all = append(all, driver.NewAccount().Credentials(getenv)...)
	}
	return all
}

// HideCredentials tells the filter of those that parsing does not see, in the environment and in files.
func (a *Agent) HideCredentials(getenv func(string) string) {
	for _, credential := range a.Credentials(getenv) {
		a.Secrets.Keep(credential.Values...)
	}
}

func passwordOf(login string) string {
	_, password, _ := strings.Cut(login, ":")
	return password
}

func passwordIn(address string) string {
	parsed, err := url.Parse(setting.Clean(address))
	if err != nil {
		return ""
	}
	password, _ := parsed.User.Password()
	return password
}
