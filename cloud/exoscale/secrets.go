package exoscale

import (
	"encoding/base64"
	"regexp"
	"strings"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
)

const (
	maxQuoted = 400
	// maxSearched bounds the text that is searched for secrets. It is above the size of any request of ours.
	maxSearched = 256 << 10
)

var (
	// encodedRun is base64, also as JSON or a URL would escape it.
	// A counted repeat takes much memory, so it is compiled at its first use.
	encodedRun = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:[A-Za-z0-9+/]|\\/|\\u002[bBfF]|%2[bBfF]){40,}=*`)
	})
	signature = regexp.MustCompile(`(?i)\bsignature(=|%3D)[^\s"',]+`)
	// token is a word of user data that may be a secret without the rest of its line.
	token = regexp.MustCompile(`[A-Za-z0-9+/_-]{16,}`)
)

// secrets is what must be cut out of the cloud's words. A fault can echo user data long after the create, and
// after the template has changed, so this learns that of every instance that is created or read.
type secrets struct {
	keyPair
	userData redact.Filter
}

func (s *secrets) noteEncoded(userData string) {
	if decoded, err := base64.StdEncoding.DecodeString(userData); err == nil {
		s.note(decoded)
	}
}

func (s *secrets) note(userData []byte) {
	if len(userData) == 0 {
		return
	}
	for _, part := range (cloud.Launch{UserData: userData}).Secrets() {
		// The whole, in base64, is large and differs for each instance. scrub knows it by its form.
		if encodedRun().FindString(part) != part {
			s.userData.Note(append(token.FindAllString(part, -1), part)...)
		}
	}
}

// scrub makes the cloud's words fit for a log: one short line, without credentials or user data.
func (s *secrets) scrub(text string) string {
	text = cloud.Hide(text[:min(len(text), maxSearched)], s.secret, s.key)
	// User data comes first, since a pattern would cut up a line that it could then not find.
	text = s.userData.Clean(text)
	for _, pattern := range []*regexp.Regexp{signature, encodedRun()} {
		text = pattern.ReplaceAllString(text, "(hidden)")
	}
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxQuoted {
		return strings.ToValidUTF8(text[:maxQuoted], "") + "…"
	}
	return text
}
