package userdata

import (
	"bytes"
	"slices"
	"strings"
)

// NoteSecrets renders the template once, for its Source's filter alone. A process that has launched nothing yet can
// still read a fault that quotes the user data of an earlier one. A broken template is left for a launch to report.
func NoteSecrets(source Source, getenv func(string) string) {
	if t, err := Load(source, getenv, nil); err == nil {
		data, _ := t.Render(Fields{IntroToken: source.SampleToken()})
		source.Secrets.SentUserData(data)
	}
}

// noteLines leaves out the header and the server's own names, which our messages need to show.
func (t *Template) noteLines(data []byte, fields Fields) {
	if t.source.Secrets == nil || isGzip(data) {
		return
	}
	if headerOf(data) != "" {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	names := []string{fields.Name, fields.AZ, fields.ShortRandomUUID}
	t.source.Secrets.Note(slices.DeleteFunc(strings.Split(string(data), "\n"), func(line string) bool {
		return slices.Contains(names, strings.TrimSpace(line))
	})...)
}
