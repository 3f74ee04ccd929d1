package openstack

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// account is the driver's part of the agent config.
type account struct {
	config    source
	cloudName string
	defaults  overridable
}

// Keys implements cloud.Account. No login key has a Default, which would hide clouds.yaml and the environment.
func (a *account) Keys() []setting.Key {
	keys := []setting.Key{{Name: "cloud", Field: setting.Text(&a.cloudName),
		Doc: "The entry of clouds.yaml and secure.yaml that supplies the keys not set here. Falls back to OS_CLOUD."}}
	for _, option := range a.config.options() {
		if option.key == "" {
			continue
		}
		field := setting.Text(option.value)
		if option.secret != "" {
			field = setting.Verbatim(option.value)
		}
		keys = append(keys, setting.Key{Name: option.key, Field: field, Secret: option.secret != "", Idea: option.idea,
			Doc: option.doc + " Falls back to " + variable(option.names[0]) + "."})
	}
	keys = append(keys, setting.Key{Name: "insecure_skip_verify", Field: optional(&a.config.insecure, setting.Bool),
		Doc: "Do not check the cloud's TLS certificates. Falls back to OS_INSECURE."})
	return append(keys, a.defaults.keys()...)
}

// Connect implements cloud.Account.
func (a *account) Connect(options cloud.Options) (cloud.Session, setting.Problems) {
	var problems setting.Problems
	env := readSource(func(name string) string { return options.Getenv(variable(name)) }, options.Getenv("HOME"))
	if a.config.authURL != "" {
		env.routes, env.serviceProvider = nil, "" // they belong to the environment's cloud, which may be another
	}
	all, routes := sources{a.config, env}, env.routes
	name := cmp.Or(a.cloudName, setting.Clean(options.Getenv("OS_CLOUD")))
	if name != "" {
		entry := readCloud(name, a.config, env, options.Getenv, &problems)
		if problems.Err() != nil {
			return nil, problems
		}
		all, routes = sources{a.config, entry, env}, entry.routes
		warnOfRivals(all, sources{a.config, env, entry}, &problems)
	}
	login := login{
		url:        all.identityURL(&problems),
		auth:       all.authOptions(&problems),
		oidc:       all.oidcClient(&problems),
		region:     first(all, func(s source) string { return s.region }),
		interfaces: parseInterfaces("interface", cmp.Or(all.endpointInterface(), "public"), &problems),
	}
	if name == "" && a.config.authURL != "" {
		a.warnOfEnvironment(login, &problems)
	}
	login.routes = checkRoutes(routes, &problems)
	if provider := first(all, func(s source) string { return s.serviceProvider }); provider != "" {
		problems.Errorf("service_provider", provider, "a login through another Keystone is not supported; remove it, and log in at that cloud's own")
	}
	tlsConfig := all.tlsConfig(&problems)
	if problems.Err() != nil {
		return nil, problems
	}
	return newSession(login, a.defaults, options.HTTP(tlsConfig), options), problems
}

// warnOfEnvironment names the variables that os-nova ignored, since another region would look like an empty pool.
func (a *account) warnOfEnvironment(login login, problems *setting.Problems) {
	if a.config.region == "" && login.region != "" && login.region != "RegionOne" {
		problems.Warnf("region_name", login.region, "it comes from OS_REGION_NAME, where os-nova used RegionOne; set it in the config to be sure")
	}
	if a.config.endpointInterface == "" && !slices.Equal(login.interfaces, []string{"public"}) {
		problems.Warnf("interface", strings.Join(login.interfaces, ","), "it comes from the environment, where os-nova used public; set it in the config to be sure")
	}
}

// warnOfRivals names what the environment and clouds.yaml disagree on, as the openstack command lets the environment win.
func warnOfRivals(ours, commands sources, problems *setting.Problems) {
	named := func(pick func(source) setting.Named) func(sources) string {
		return func(all sources) string { return cmp.Or(first(all, pick).ID, first(all, pick).Name) }
	}
	domain := func(pick func(source) setting.Named) func(sources) string {
		return func(all sources) string {
			id, name := all.domain(pick)
			return id + name
		}
	}
	for _, rival := range []struct {
		variables string
		value     func(sources) string
	}{
		{"OS_AUTH_URL", func(all sources) string { return all.identityURL(new(setting.Problems)) }},
		{"OS_AUTH_TYPE", func(all sources) string {
			if first(all, func(s source) string { return s.authType }) == "" {
				return ours.method()
			}
			return all.method()
		}},
		{"OS_USERNAME or OS_USER_ID", named(func(s source) setting.Named { return s.user })},
		{"OS_USER_DOMAIN_NAME or OS_USER_DOMAIN_ID", domain(func(s source) setting.Named { return s.userDomain })},
		{"OS_PROJECT_NAME or OS_PROJECT_ID", named(func(s source) setting.Named { return s.project })},
		{"OS_PROJECT_DOMAIN_NAME or OS_PROJECT_DOMAIN_ID", domain(func(s source) setting.Named { return s.projectDomain })},
		{"OS_TRUST_ID", func(all sources) string { return first(all, source.scope).trust }},
		{"OS_APPLICATION_CREDENTIAL_ID", named(func(s source) setting.Named { return s.credential })},
		{"OS_CLIENT_ID", func(all sources) string { return first(all, func(s source) string { return s.oidc.id }) }},
		{"OS_INTERFACE", func(all sources) string {
			return strings.Join(parseInterfaces("", all.endpointInterface(), new(setting.Problems)), ",")
		}},
	} {
		if !strings.EqualFold(rival.value(ours), rival.value(commands)) {
			problems.Warnf(rival.variables, "", "the entry in clouds.yaml says otherwise, and is used, though the openstack command "+
				"would follow the environment; unset the variable, or make them agree")
		}
	}
}

var versionSuffix = regexp.MustCompile(`/v[0-9][0-9.]*(/auth/tokens)?$`)

func (all sources) identityURL(problems *setting.Problems) string {
	text := first(all, func(s source) string { return s.authURL })
	if text == "" {
		problems.Errorf("auth_url", "", "it is required; set it, or OS_AUTH_URL, or name an entry of clouds.yaml with cloud")
		return ""
	}
	address := parseAddress("auth_url", text, "https://keystone.example.com:5000/v3", problems)
	if address == nil {
		return ""
	}
	address.RawQuery, address.Fragment = "", ""
	return versionSuffix.ReplaceAllString(strings.TrimRight(address.String(), "/"), "") + "/v3/"
}

// parseAddress returns nil if the text is no address that errors can safely quote.
func parseAddress(key, text, example string, problems *setting.Problems) *url.URL {
	address, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"):
		problems.Errorf(key, "(hidden)", "it holds a user or password; move them to keys of their own")
	case strings.ContainsAny(text, "{}"):
		problems.Errorf(key, text, "nothing fills the part in braces; set that key in clouds.yaml, or write the address out")
	case err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https"):
		problems.Errorf(key, text, "write the whole address, such as %q", example)
	default:
		return address
	}
	return nil
}

func (all sources) endpointInterface() string {
	return first(all, func(s source) string { return s.endpointInterface })
}

// Credentials implements cloud.Account.
func (a *account) Credentials(getenv func(string) string) []cloud.Credential {
	env := readSource(func(name string) string { return getenv(variable(name)) }, getenv("HOME"))
	all := sources{a.config, env}
	if name := cmp.Or(a.cloudName, setting.Clean(getenv("OS_CLOUD"))); name != "" {
		all = append(all, readCloud(name, a.config, env, getenv, new(setting.Problems)))
	}
	tlsKey := cloud.Credential{Name: "TLS key for OpenStack"}
	for _, s := range all {
		tlsKey.Values = append(tlsKey.Values, setting.PrivateKey(cmp.Or(s.keyFile, s.certFile)))
	}
	credentials := []cloud.Credential{tlsKey}
	for i, option := range a.config.options() {
		if option.secret == "" {
			continue
		}
		credential := cloud.Credential{Name: option.secret}
		for _, name := range option.names {
			credential.Variables = append(credential.Variables, variable(name))
		}
		for _, s := range all {
			credential.Values = append(credential.Values, *s.options()[i].value)
		}
		credentials = append(credentials, credential)
	}
	return credentials
}
