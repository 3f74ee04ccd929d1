package openstack

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

const (
	maxMessageRunes = 400
	// shortestSecret leaves out what is too short to be one, and would blank ordinary words.
	shortestSecret = 8
	// keptSecretBytes has room for the lines of many templates, and for the few that each server has of its own.
	keptSecretBytes = 1 << 20
)

var (
	// Nova's schema errors go on with "Value:" and the rejected input, which can be the user data or the whole server.
	echoedInput = regexp.MustCompile(`(?s)\s*(Value:|\{|\[parameters:|\[SQL:).*`)
	// A fault can outlive the token that it repeats, so Keystone's two formats are known by their look.
	// A counted repeat takes much memory, so it is compiled at its first use.
	encodedData = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`gAAAAA[\w=%-]+|eyJ[\w-]{8,}[\w.-]*|[A-Za-z0-9+/=]{48,}`)
	})
)

// redact makes a cloud's message fit for a log: one short line that repeats nothing of what we sent.
func redact(message string, secrets ...string) string {
	message = echoedInput.ReplaceAllString(hideCutSecret(cloud.Hide(message, secrets...), secrets), "")
	message = strings.Join(strings.Fields(encodedData().ReplaceAllString(message, "(hidden)")), " ")
	if runes := []rune(message); len(runes) > maxMessageRunes {
		return string(runes[:maxMessageRunes]) + "…"
	}
	return message
}

// hideCutSecret hides the start of a secret at a message's end, as Nova cuts a fault off at 255 characters.
func hideCutSecret(message string, secrets []string) string {
	for _, secret := range secrets {
		for length := min(len(secret), len(message), maxTextLength); length >= shortestSecret; length-- {
			if rest, found := strings.CutSuffix(message, secret[:length]); found {
				return rest + "(hidden)"
			}
		}
	}
	return message
}

// sentSecrets remembers the lines of recent user data, because a server's fault comes long after its create.
type sentSecrets struct {
	mu           sync.Mutex
	newer, older map[string]bool
	newerBytes   int
}

func (s *sentSecrets) add(secrets []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newer == nil || s.newerBytes > keptSecretBytes {
		s.older, s.newer, s.newerBytes = s.newer, map[string]bool{}, 0
	}
	for _, secret := range secrets {
		if len(secret) >= shortestSecret && !s.newer[secret] && !strings.Contains(secret, "\n") {
			s.newer[strings.Clone(secret)] = true // a line would keep its whole text alive
			s.newerBytes += len(secret)
		}
	}
}

// secrets returns what no message of the cloud may repeat, longest first.
func (s *session) secrets(more ...string) []string {
	s.sent.mu.Lock()
	secrets := slices.AppendSeq(slices.Collect(maps.Keys(s.sent.newer)), maps.Keys(s.sent.older))
	s.sent.mu.Unlock()
	if held := s.held.Load(); held != nil && len(held.client.TokenID) >= shortestSecret {
		secrets = append(secrets, held.client.TokenID)
	}
	secrets = append(secrets, more...)
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return secrets
}
