package userdata

import (
	"bytes"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// sampleToken takes the place of an introduction token where none may be made. It is longer than a real one, and
// shrinks no better in gzip, so user data that fits with it fits with a real one.
var sampleToken = func() string {
	var noise []byte
	for i := range byte(16) {
		sum := sha512.Sum512([]byte{i})
		noise = append(noise, sum[:]...)
	}
	return base64.RawURLEncoding.EncodeToString(noise)
}()

// SampleToken returns what .IntroToken is in a render that no server gets.
func (s Source) SampleToken() string {
	if s.IntroToken {
		return sampleToken
	}
	return ""
}

// Audit gives an error if the template has one of the credentials, and warns if the user data leaves out what an
// introduction needs. It renders once for each zone. A template that is broken otherwise is left for a launch to report.
func Audit(source Source, getenv func(string) string, fields Fields, zones []string, credentials []cloud.Credential) (problems setting.Problems) {
	t, err := Load(source, getenv, credentials)
	if err != nil || t.parsed == nil {
		return nil
	}
	if len(zones) == 0 {
		zones = []string{""}
	}
	var dropsToken, dropsName bool
	for _, fields.AZ = range zones {
		fields.IntroToken = source.SampleToken()
		r, err := t.execute(fields)
		if _, leaks := errors.AsType[leak](err); leaks {
			problems.Errorf(templateKey, source.Path, "%s", explain(err))
			return problems
		}
		if err != nil {
			continue
		}
		dropsToken = dropsToken || source.IntroToken && !r.holds(sampleToken)
		dropsName = dropsName || source.IntroToken && !r.holds(fields.Name)
	}
	if dropsToken {
		problems.Warnf(templateKey, source.Path, "intro_token is on, but the user data does not hold the token; "+
			"write {{ .IntroToken }} to client/intro_token.jwt in Nomad's data_dir")
	} else if dropsName {
		problems.Warnf(templateKey, source.Path, "an introduction token lets in only a node with the server's name, which a host name "+
			"may not be; put name = {{ toJSON .Name }} in Nomad's config")
	}
	return problems
}

// holds also finds a secret that was indented, quoted or put in base64.
func (r *render) holds(secret string) bool {
	plain := unwrapBase64(r.output)
	return bytes.Contains(plain, []byte(secret)) ||
		slices.ContainsFunc(r.disguised, func(text string) bool { return strings.Contains(text, secret) })
}
