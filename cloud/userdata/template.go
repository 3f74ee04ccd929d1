package userdata

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const (
	templateKey  = "user_data_template"
	templateName = "user-data"
)

// Template is a parsed user-data template. It is safe for concurrent use.
type Template struct {
	source      Source
	getenv      func(string) string
	parsed      *template.Template // nil if the policy has no template
	literals    map[string]bool    // the template's quoted strings: the only arguments that an error may name
	largest     int                // the longest value that a render starts with
	hash        string
	text        string
	credentials detectors
}

// dot is what a template sees.
type dot struct {
	Fields
	Vars map[string]string
}

// Load reads and parses a template. Its errors, like Render's, are setting.Problems.
// The template's env function asks getenv, and fails on an unset or empty variable unless given a fallback.
// It does not render if it holds or reads one of the credentials.
func Load(source Source, getenv func(string) string, credentials []cloud.Credential) (*Template, error) {
	source.Vars = maps.Clone(source.Vars)
	t := &Template{source: source, getenv: getenv}
	if source.Path == "" {
		return t, nil
	}
	content, err := readFile(source.Dir, source.Path, maxTemplateBytes)
	if err != nil {
		return nil, t.problem(err.Error())
	}
	text := string(trimBeforeHeader(normalise(content)))
	if strings.Contains(text[:min(len(text), 2)], "\x00") {
		return nil, t.problem("it has a zero byte at its start, as UTF-16 without a byte-order mark has; save it as UTF-8")
	}
	t.parsed, err = template.New(templateName).Option("missingkey=error").Funcs(new(render).funcs()).Parse(text)
	if err == nil {
		t.literals, err = meter(t.parsed)
	}
	if err != nil {
		return nil, t.problem(explain(err))
	}
	t.text, t.credentials, t.largest = text, detectorsOf(credentials), len(text)
	for _, value := range source.Vars {
		t.largest = max(t.largest, len(value))
	}
	t.hash = hashOf(text, source.Vars)
	return t, nil
}

// Hash identifies the template's text and variables in 16 hex digits, or is empty if there is no template.
// What env and file return is not part of it. It is stored on servers, so it must never change.
func (t *Template) Hash() string { return t.hash }

func hashOf(text string, vars map[string]string) string {
	framed := fmt.Appendf(nil, "%d:%s", len(text), text)
	for _, key := range slices.Sorted(maps.Keys(vars)) {
		framed = fmt.Appendf(framed, "%d:%s%d:%s", len(key), key, len(vars[key]), vars[key])
	}
	sum := sha256.Sum256(framed)
	return hex.EncodeToString(sum[:8])
}

// Render returns one instance's user data, before base64. It is nil if there is none.
func (t *Template) Render(fields Fields) ([]byte, error) {
	if t.parsed == nil {
		return nil, nil
	}
	r, err := t.execute(fields)
	if err != nil {
		return nil, t.problem(explain(err))
	}
	data := trimBeforeHeader(unwrapBase64(r.output))
	if len(data) == 0 {
		return nil, nil
	}
	t.noteLines(data, fields)
	t.source.Secrets.Sent(slices.Collect(maps.Values(t.source.Vars))...)
	size, fix := "", "set user_data_gzip = true, or shorten it"
	if t.source.Gzip && !isGzip(data) {
		data = compress(data)
		size, fix = " after gzip", "shorten it, or have the server fetch the rest when it boots"
	}
	if limit := t.source.Limit; limit > 0 && len(data) > limit {
		return nil, t.problem(fmt.Sprintf("it renders to %d bytes%s, and the cloud takes %d; %s", len(data), size, limit, fix))
	}
	return data, nil
}

func (t *Template) execute(fields Fields) (*render, error) {
	// A clone shares the parsed text, and has functions with a budget of their own.
	clone, err := t.parsed.Clone()
	if err != nil {
		return nil, err
	}
	if err := t.searchSource(); err != nil {
		return nil, err
	}
	r := &render{template: t, largest: t.largest, taken: map[string]bool{}}
	if err := clone.Option("missingkey=error").Funcs(r.funcs()).Execute(r, dot{Fields: fields, Vars: t.source.Vars}); err != nil {
		return nil, err
	}
	// Parts that are harmless alone may add up to a credential.
	return r, t.credentials.inText("the user data", string(r.output))
}

// searchSource looks for credentials in what a render starts with.
func (t *Template) searchSource() error {
	for _, name := range slices.Sorted(maps.Keys(t.source.Vars)) {
		if err := t.credentials.inText(fmt.Sprintf("%.80q in user_data_vars", name), t.source.Vars[name]); err != nil {
			return err
		}
	}
	return t.credentials.inText("its text", t.text)
}

// unwrapBase64 takes output that is already encoded, as os-nova does. Nothing that cloud-init reads is valid base64.
func unwrapBase64(data []byte) []byte {
	const shortest = 16 // a word or two may be valid by chance
	decoded, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(data))
	if err != nil || len(data) < shortest {
		return data
	}
	return decoded
}

func compress(data []byte) []byte {
	var packed bytes.Buffer
	// The level is valid and a Buffer takes every write, so nothing here can fail.
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}

func (t *Template) problem(fix string) error {
	return setting.Problems{{Key: templateKey, Value: t.source.Path, Fix: fix}}
}
