package redact

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"regexp"
	"strings"
	"sync"
)

const (
	maxQuotedRunes = 400
	// maxSearched bounds the text that is searched for secrets. It is above the size of any request of ours.
	maxSearched = 256 << 10
	// maxUnpacked is the most that a template renders to.
	maxUnpacked = 1 << 20
	// encodedStart is as many bytes as give more base64 than secretForms needs to know it by its look.
	encodedStart = 48
)

// A counted repeat takes much memory, so these are compiled at their first use.
var (
	// secretForms finds what this process may never have seen: a fault can outlive the token or the user data that it repeats.
	secretForms = sync.OnceValue(func() []*regexp.Regexp {
		return []*regexp.Regexp{
			regexp.MustCompile(`gAAAAA[\w=%-]+|eyJ[\w-]{8,}[\w.-]*`),                 // Fernet and JWT
			regexp.MustCompile(`(?:[A-Za-z0-9+/]|\\/|\\u002[bBfF]|%2[bBfF]){40,}=*`), // base64, also as JSON or a URL would escape it
			regexp.MustCompile(`(?i)\bsignature(=|%3D)[^\s"',]+`),
		}
	})
	// longWord is a word of user data that may be a secret without the rest of its line.
	longWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z0-9+/_-]{16,}`) })
)

// Sent adds values that a cloud gets, and that may be secrets. Only Quote hides them.
func (f *Filter) Sent(values ...string) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, value := range values {
		if strings.Contains(strings.TrimSpace(value), "\n") {
			f.sent.add(value, shortest) // the short lines of a script are ordinary words
		} else {
			f.sent.add(value, shortestWord)
		}
	}
}

// SentUserData is Sent for the lines and the long words of user data, which may be gzipped.
func (f *Filter) SentUserData(data []byte) {
	if f == nil {
		return
	}
	plain := data
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		plain, _ = io.ReadAll(io.LimitReader(unzipped, maxUnpacked)) // what could be read is all that a cloud can quote
	}
	f.Sent(string(plain), base64.StdEncoding.EncodeToString(data[:min(len(data), encodedStart)]))
	f.Sent(longWord().FindAllString(string(plain), -1)...)
}

// Quote makes a cloud's words fit to pass on: one short line, without secrets or anything that was Sent.
func (f *Filter) Quote(text string) string {
	if f == nil {
		f = new(Filter)
	}
	text = strings.TrimSpace(text[:min(len(text), maxSearched)])
	// All are found in the text as it came, since hiding one would cut up another.
	byForm := map[int]int{}
	for _, form := range secretForms() {
		for _, found := range form.FindAllStringIndex(text, -1) {
			byForm[found[0]] = max(byForm[found[0]], found[1]-found[0])
		}
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	safe := f.hide(text, func(at int) int {
		return max(byForm[at], f.kept.lengthAt(text, at, cut{enough: telling, atEnd: true}),
			f.noted.lengthAt(text, at, cut{atEnd: true}), f.sent.lengthAt(text, at, cut{atEnd: true}))
	})
	safe = strings.Join(strings.Fields(OneLine(safe)), " ")
	if runes := []rune(safe); len(runes) > maxQuotedRunes {
		return string(runes[:maxQuotedRunes]) + "…"
	}
	return safe
}
