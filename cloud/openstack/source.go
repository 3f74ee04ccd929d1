package openstack

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// source is what one place says about logging in: the agent config, a clouds.yaml entry or the environment.
type source struct {
	authURL, authType         string
	password, token, secret   string
	user, project, credential setting.Named
	trust, systemScope        string
	serviceProvider           string
	oidc                      oidcClient

	userDomain, projectDomain, domain, defaultDomain setting.Named

	region, endpointInterface string
	caFile, certFile, keyFile string
	insecure                  *bool
	// unclearTLS is a verify or insecure that is neither true nor false.
	unclearTLS option
	routes     map[*service]route
}

// loginOption is one value of a source, under each name that it goes by.
type loginOption struct {
	key string // in the agent config; empty if only clouds.yaml and the environment have it
	// names are those in clouds.yaml, the current one first. In capitals after OS_ they are its variables.
	names []string
	value *string
	// secret is what messages call the value, and is empty if it is no secret.
	secret string
	idea   setting.Idea
	doc    string
}

func (s *source) options() []loginOption {
	same := func(key string, value *string, doc string, older ...string) loginOption {
		return loginOption{key: key, names: append([]string{key}, older...), value: value, doc: doc}
	}
	return []loginOption{
		{key: "auth_url", names: []string{"auth_url"}, value: &s.authURL, idea: setting.IdeaEndpoint,
			doc: "Keystone's address, with or without /v3."},
		{key: "username", names: []string{"username", "user_name"}, value: &s.user.Name, idea: setting.IdeaIdentity,
			doc: "The user to log in as."},
		same("user_id", &s.user.ID, "The user's ID, in place of a name and domain.", "userid"),
		{key: "password", names: []string{"password"}, value: &s.password, secret: "OpenStack password", idea: setting.IdeaSecret,
			doc: "The user's password."},
		same("project_name", &s.project.Name, "The project that holds the servers.", "tenant_name"),
		same("project_id", &s.project.ID, "The project's ID, which wins over its name.", "tenant_id"),
		same("domain_name", &s.domain.Name, "The domain of both user and project; Keystone's default domain unless set."),
		same("domain_id", &s.domain.ID, "The same as domain_name, by ID."),
		same("user_domain_name", &s.userDomain.Name, "The user's domain, where it differs from domain_name."),
		same("user_domain_id", &s.userDomain.ID, "The same as user_domain_name, by ID."),
		same("project_domain_name", &s.projectDomain.Name, "The project's domain, where it differs from domain_name."),
		same("project_domain_id", &s.projectDomain.ID, "The same as project_domain_name, by ID."),
		same("application_credential_id", &s.credential.ID, "An application credential to log in with, in place of a password."),
		same("application_credential_name", &s.credential.Name, "An application credential by name, which also needs its user."),
		{key: "application_credential_secret", names: []string{"application_credential_secret"}, value: &s.secret,
			secret: "OpenStack application credential", doc: "The application credential's secret."},
		same("trust_id", &s.trust, "A trust that the user is trustee of, in place of a project."),
		same("identity_provider", &s.oidc.provider, "Keystone's name for the identity provider, in a login by OIDC client credentials."),
		same("protocol", &s.oidc.protocol, "Keystone's name for that provider's protocol, often openid."),
		same("client_id", &s.oidc.id, "An OIDC client to log in as, in place of a user."),
		{key: "client_secret", names: []string{"client_secret"}, value: &s.oidc.secret, secret: "OIDC client secret",
			doc: "The OIDC client's secret."},
		same("discovery_endpoint", &s.oidc.discoveryURL, "The address of the provider's openid-configuration document."),
		same("access_token_endpoint", &s.oidc.tokenURL, "The provider's token endpoint, which wins over discovery_endpoint."),
		same("openid_scope", &s.oidc.scope, `The scope to ask the provider for; "openid profile" unless set.`),
		same("access_token_type", &s.oidc.tokenType, "The provider's token that Keystone takes: access_token (unless set) or id_token."),
		same("region_name", &s.region, "The catalog's region; unless set, RegionOne or else the only one."),
		same("interface", &s.endpointInterface, "Which endpoints to use: public (unless set), internal or admin, or several in order of preference.", "endpoint_type"),
		{key: "cacert_file", names: []string{"cacert"}, value: &s.caFile,
			doc: "A PEM file of the authorities to trust, in place of the system's."},
		{key: "cert_file", names: []string{"cert"}, value: &s.certFile, doc: "A PEM file with a client certificate."},
		{key: "key_file", names: []string{"key"}, value: &s.keyFile,
			doc: "A PEM file with the client certificate's key, unless cert_file holds it."},
		{names: []string{"auth_type", "auth_plugin"}, value: &s.authType},
		{names: []string{"token", "auth_token"}, value: &s.token, secret: "OpenStack token"},
		{names: []string{"system_scope"}, value: &s.systemScope},
		{names: []string{"service_provider"}, value: &s.serviceProvider},
		{names: []string{"default_domain_id", "default_domain"}, value: &s.defaultDomain.ID},
		{names: []string{"default_domain_name"}, value: &s.defaultDomain.Name},
	}
}

func variable(name string) string { return "OS_" + strings.ToUpper(name) }

// sourceNames returns every name that readSource looks up.
func sourceNames() []string {
	var names []string
	readSource(func(name string) string {
		names = append(names, name)
		return ""
	}, "")
	return sortedSet(names)
}

// readSource fills a source from lookup, which takes the names of clouds.yaml.
func readSource(lookup func(name string) string, home string) source {
	s := source{routes: readRoutes(lookup)}
	for _, option := range s.options() {
		for _, name := range option.names {
			text := lookup(name)
			if setting.Clean(text) == "" {
				continue
			}
			if option.secret != "" {
				*option.value = text
			} else {
				*option.value = setting.Clean(text)
			}
			break
		}
	}
	s.readTLS(lookup, home)
	s.preferDomainID(setting.Clean(lookup("default_domain_id")))
	return s
}

func (s *source) readTLS(lookup func(name string) string, home string) {
	if verify := setting.Clean(lookup("verify")); s.caFile == "" && isPath(verify) {
		s.caFile = verify
	}
	for _, path := range []*string{&s.caFile, &s.certFile, &s.keyFile} {
		if rest, ok := strings.CutPrefix(*path, "~/"); ok && home != "" {
			*path = filepath.Join(home, rest)
		}
	}
	for _, name := range []string{"verify", "insecure"} {
		text := setting.Clean(lookup(name))
		value, ok := setting.ParseBool(text)
		switch {
		case text == "", name == "verify" && isPath(text):
		case !ok:
			s.unclearTLS = option{name, text}
		case s.insecure == nil || !*s.insecure:
			s.insecure = new(value == (name == "insecure"))
		}
	}
}

func isPath(text string) bool { return strings.ContainsAny(text, "./") }

// preferDomainID does as openstacksdk does, where the ID of a common domain outranks the name of a specific one.
func (s *source) preferDomainID(defaultID string) {
	if !slices.Contains([]string{"", byPassword, byToken}, s.authType) {
		defaultID = "" // the other types have no such option
	}
	for _, specific := range []*setting.Named{&s.userDomain, &s.projectDomain} {
		if specific.ID == "" && cmp.Or(specific.Name, s.domain.Name) != "" {
			specific.ID = cmp.Or(s.domain.ID, defaultID)
		}
	}
}

// sources are in order of precedence.
type sources []source

// first returns the value from the first source that has one. A name and its ID count as one value, so that
// an ID left in the environment cannot outrank a name in the config.
func first[T comparable](all sources, pick func(source) T) T {
	var none T
	for _, s := range all {
		if value := pick(s); value != none {
			return value
		}
	}
	return none
}
