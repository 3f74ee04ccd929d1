package cloud

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"io"
	"slices"
	"strings"
)

// shortestSecret leaves out lines too short to be a secret, which would blank ordinary words.
const shortestSecret = 8

// Secrets returns what must be cut out of a cloud's answer to this launch, longest first: the user data as it
// is sent, as it is written, and each of its lines.
func (l Launch) Secrets() []string {
	plain := l.UserData
	if unzipped, err := gzip.NewReader(bytes.NewReader(plain)); err == nil {
		plain, _ = io.ReadAll(unzipped)
	}
	secrets := []string{base64.StdEncoding.EncodeToString(l.UserData), strings.TrimSpace(string(plain))}
	for line := range strings.Lines(string(plain)) {
		if line = strings.TrimSpace(line); len(line) >= shortestSecret {
			secrets = append(secrets, line)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return secrets
}

// Hide cuts the secrets out of a text.
func Hide(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "(hidden)")
		}
	}
	return text
}
