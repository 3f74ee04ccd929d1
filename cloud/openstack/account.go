package openstack

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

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
		if option.secret {
			field = setting.Verbatim(option.value)
		}
		keys = append(keys, setting.Key{Name: option.key, Field: field, Secret: option.secret, Idea: option.idea,
			Doc: option.doc + " Falls back to " + variable(option.names[0]) + "."})
	}
	keys = append(keys, setting.Key{Name: "insecure_skip_verify", Field: optional(&a.config.insecure, setting.Flag),
		Doc: "Do not check the cloud's TLS certificates. Falls back to OS_INSECURE."})
	return append(keys, a.defaults.keys()...)
}

// Connect implements cloud.Account.
func (a *account) Connect(options cloud.Options) (cloud.Session, setting.Problems) {
	var problems setting.Problems
	all := sources{a.config}
	if name := cmp.Or(a.cloudName, setting.Clean(options.Getenv("OS_CLOUD"))); name != "" {
		entry, err := readCloud(name, options.Getenv)
		if err != nil {
			problems.Errorf("cloud", name, "%v", err)
			return nil, problems
		}
		all = append(all, entry)
	}
	all = append(all, readSource(func(name string) string { return options.Getenv(variable(name)) }))

	login := login{
		url:               all.identityURL(&problems),
		auth:              all.authOptions(&problems),
		region:            first(all, func(s source) string { return s.region }),
		endpointInterface: all.endpointInterface(&problems),
	}
	if a.config.authURL != "" && len(all) == 2 {
		a.warnOfEnvironment(login, &problems)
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
	if a.config.endpointInterface == "" && login.endpointInterface != "public" {
		problems.Warnf("interface", login.endpointInterface, "it comes from the environment, where os-nova used public; set it in the config to be sure")
	}
}

var versionSuffix = regexp.MustCompile(`/v[0-9][0-9.]*(/auth/tokens)?$`)

func (all sources) identityURL(problems *setting.Problems) string {
	text := first(all, func(s source) string { return s.authURL })
	address, err := url.Parse(text)
	switch {
	case text == "":
		problems.Errorf("auth_url", "", "it is required; set it, or OS_AUTH_URL, or name an entry of clouds.yaml with cloud")
	case strings.Contains(text, "@"):
		problems.Errorf("auth_url", "(hidden)", "it holds a user or password; move them to username and password")
	case err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https"):
		problems.Errorf("auth_url", text, `write Keystone's whole address, such as "https://keystone.example.com:5000/v3"`)
	default:
		address.RawQuery, address.Fragment = "", ""
		return versionSuffix.ReplaceAllString(strings.TrimRight(address.String(), "/"), "") + "/v3/"
	}
	return ""
}

func (all sources) endpointInterface(problems *setting.Problems) string {
	text := first(all, func(s source) string { return s.endpointInterface })
	name := strings.TrimSuffix(strings.ToLower(cmp.Or(text, "public")), "url") // older files say publicURL
	if !slices.Contains([]string{"public", "internal", "admin"}, name) {
		problems.Errorf("interface", text, "write public, internal or admin")
	}
	return name
}

const (
	byPassword   = "password"
	byCredential = "applicationcredential"
	byToken      = "token"
)

// method is the way of logging in that a source asks for, if it asks for any.
func (s source) method() string {
	switch {
	case s.authType != "":
		return strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(s.authType), "v3"), "_", "")
	case s.password != "":
		return byPassword
	case s.credential != setting.Named{} || s.secret != "":
		return byCredential
	case s.token != "":
		return byToken
	}
	return ""
}

// authOptions keeps only what the chosen method takes: gophercloud refuses the redundant values of an openrc.
func (all sources) authOptions(problems *setting.Problems) gophercloud.AuthOptions {
	var auth gophercloud.AuthOptions
	missing := func(key, value string) {
		if value == "" {
			problems.Errorf(key, "", "it is required for this login; set it, or %s, or name an entry of clouds.yaml with cloud", variable(key))
		}
	}
	identifyUser := func() {
		user := first(all, func(s source) setting.Named { return s.user })
		missing("username", user.ID+user.Name)
		if auth.UserID = user.ID; user.ID == "" {
			auth.Username = user.Name
			auth.DomainID, auth.DomainName = all.domain(func(s source) setting.Named { return s.userDomain })
		}
	}
	switch cmp.Or(first(all, source.method), byPassword) {
	case byPassword:
		identifyUser()
		auth.Password, auth.Scope = all.secret(func(s source) string { return s.password }), all.scope()
		missing("password", auth.Password)
	case byCredential:
		// The credential has its project built in, and Keystone refuses a scope beside it.
		credential := first(all, func(s source) setting.Named { return s.credential })
		missing("application_credential_id", credential.ID+credential.Name)
		if auth.ApplicationCredentialID = credential.ID; credential.ID == "" && credential.Name != "" {
			auth.ApplicationCredentialName = credential.Name
			identifyUser()
		}
		auth.ApplicationCredentialSecret = all.secret(func(s source) string { return s.secret })
		missing("application_credential_secret", auth.ApplicationCredentialSecret)
	case byToken:
		auth.TokenID, auth.Scope = all.secret(func(s source) string { return s.token }), all.scope()
		if auth.TokenID == "" {
			problems.Errorf("OS_TOKEN", "", "it is required when the auth type is token; set it, or use a password")
		} else {
			problems.Warnf("OS_TOKEN", "", "a token cannot be renewed, so scaling stops when it expires; use an application credential")
		}
	default:
		problems.Errorf("auth_type", first(all, func(s source) string { return s.authType }),
			"this way of logging in is not supported; use password or v3applicationcredential")
	}
	return auth
}

// secret keeps spaces, which may be part of it, but not the line ending of the file that it came from.
func (all sources) secret(pick func(source) string) string {
	return strings.TrimRight(first(all, pick), "\r\n")
}

func (all sources) scope() *gophercloud.AuthScope {
	project := first(all, func(s source) setting.Named { return s.project })
	scope := &gophercloud.AuthScope{ProjectID: project.ID}
	if project.ID == "" && project.Name != "" {
		scope.ProjectName = project.Name
		scope.DomainID, scope.DomainName = all.domain(func(s source) setting.Named { return s.projectDomain })
	}
	return scope
}

// domain returns either the ID or the name of the user's or the project's domain.
func (all sources) domain(specific func(source) setting.Named) (id, name string) {
	domain := cmp.Or(
		first(all, func(s source) setting.Named { return cmp.Or(specific(s), s.domain) }),
		first(all, func(s source) setting.Named { return s.defaultDomain }),
		setting.Named{ID: "default"},
	)
	if domain.ID != "" {
		return domain.ID, ""
	}
	return "", domain.Name
}

func (all sources) tlsConfig(problems *setting.Problems) *tls.Config {
	caFile := first(all, func(s source) string { return s.caFile })
	certFile := first(all, func(s source) string { return s.certFile })
	keyFile := first(all, func(s source) string { return s.keyFile })
	insecure := *cmp.Or(first(all, func(s source) *bool { return s.insecure }), new(false))
	if caFile == "" && certFile == "" && keyFile == "" && !insecure {
		return nil
	}
	read := func(key, path string) []byte {
		if strings.Contains(path, "-----BEGIN") {
			problems.Errorf(key, "(hidden)", "it holds PEM text; save that in a file, and give the file's path")
			return nil
		}
		text, err := readText(path)
		if err != nil {
			problems.Errorf(key, path, "%v; give the path of a PEM file that the agent can read", err)
		}
		return text
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: insecure}
	if caFile != "" {
		config.RootCAs = x509.NewCertPool()
		if pem := read("cacert_file", caFile); pem != nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			problems.Errorf("cacert_file", caFile, "it holds no certificate; give a file in PEM format")
		}
	}
	if certFile == "" {
		if keyFile != "" {
			problems.Errorf("cert_file", "", "it is required with key_file; set it, or OS_CERT")
		}
		return config
	}
	certPEM := read("cert_file", certFile)
	keyPEM := certPEM
	if keyFile != "" {
		keyPEM = read("key_file", keyFile)
	}
	if certPEM != nil && keyPEM != nil {
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil {
			problems.Errorf("cert_file", certFile, "%v; give a PEM certificate here and its unencrypted key in key_file", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// readText reads a small file, without its byte-order mark.
func readText(path string) ([]byte, error) {
	const limit = 4 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > limit) {
		return nil, fmt.Errorf("%s is not a plain file of at most %d MiB", path, limit>>20)
	}
	text, err := os.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\uFEFF")), err
}
