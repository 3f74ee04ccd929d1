package redact

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
)

func TestClean(t *testing.T) {
	var f Filter
	f.Keep("s3cret-token", "token-and-more", "hunt3r", "gpu-workers")
	f.Note("  key =  \"a<b>&c\"\r\nsecond line\n")
	f.Allow("eu-gpu-workers-1")
	for text, want := range map[string]string{
		"größe 10 → 1, a short list":        "größe 10 → 1, a short list",
		"s3cret-token, and s3cret-token":    "(hidden), and (hidden)",
		"<s3cret-token-and-more>":           "<(hidden)>",
		"cut at s3cret-tok… or s3cret-t...": "cut at (hidden)… or (hidden)...",
		"cut at token-and-mo":               "cut at (hidden)",
		"pw=hunt3r, ahunt3r, hunt3rs":       "pw=(hidden), ahunt3r, hunt3rs",
		"s3cret-tool":                       "s3cret-tool",
		"the pool gpu-workers":              "the pool gpu-workers",
		"a\nsecond line\nb":                 "a; (hidden); b",
		`bad: key = "a<b>&c"`:               "bad: (hidden)",
		`"key =  \"a<b>&c\""`:               `"(hidden)"`,
		`key =  \"a\u003cb\u003e\u0026c\"`:  "(hidden)",
		"key =  &#34;a&lt;b&gt;&amp;c&#34;": "(hidden)",
		"?q=second+line":                    "?q=(hidden)",
		"x\x1b[31m\r\n[ERROR]\ty":           "x [31m ; [ERROR] y",
		"a\u009b\u2028\u202e\x7f\xff":       "a    \ufffd",
	} {
		if got := f.Clean(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestQuote(t *testing.T) {
	var f Filter
	f.Keep("s3cret-token")
	f.Sent("pin9", "ch-gva-2", "if true\nthen\n")
	f.SentUserData([]byte("#!/bin/sh\njoin --key 0123-4567-89ab-cdef now\n"))
	f.Allow("ch-gva-2,de-fra-1")
	for text, want := range map[string]string{
		"no room\nin  ch-gva-2\x1b, then":          "no room in ch-gva-2 , then",
		"bad pin9":                                 "bad (hidden)",
		"bad 0123-4567-89ab-cdef here":             "bad (hidden) here",
		"cut off at join --key 01":                 "cut off at (hidden)",
		"cut off at s3cret-to\n":                   "cut off at (hidden)",
		"bad 'IyEvYmluL3NoCmpv...'":                "bad '(hidden)...'",
		"bad " + strings.Repeat("QUJD", 10):        "bad (hidden)",
		"an older gAAAAABx_y-z":                    "an older (hidden)",
		"eyJhbGciOiJFUzI1NiJ9.a.b expired":         "(hidden) expired",
		"?signature=aGk%3D is wrong":               "?(hidden) is wrong",
		strings.Repeat("é ", 198) + "s3cret-token": strings.Repeat("é ", 198) + "(hid…",
	} {
		if got := f.Quote(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
	if ours := "the server 0123-4567-89ab-cdef has joined"; f.Clean(ours) != ours {
		t.Errorf("what was only sent is hidden in our own words: %q", f.Clean(ours))
	}
}

func TestOnlySecretsThatAreNoLongerUsedAreForgotten(t *testing.T) {
	var f Filter
	f.Keep("of-the-config")
	f.Note("used-once")
	for i := range 2 * generationSize {
		f.Note(fmt.Sprintf("%08d", i), "used-always")
	}
	if got := f.Clean("of-the-config used-once used-always"); got != "(hidden) used-once (hidden)" {
		t.Errorf("got %q", got)
	}
}

func TestLoggerCleansEveryPartOfALine(t *testing.T) {
	var f Filter
	var output strings.Builder
	f.Keep("s3cret-token")
	log := f.Logger(hclog.New(&hclog.LoggerOptions{Output: &output, Level: hclog.Trace, JSONFormat: true, DisableTime: true})).
		ResetNamed("a").Named("b").With("job", "x\ny")
	for level, write := range map[string]func(string, ...any){
		"trace": log.Trace, "debug": log.Debug, "info": log.Info, "warn": log.Warn, "error": log.Error,
	} {
		output.Reset()
		write("said\ns3cret-token", "error", errors.New("bad s3cret-token"), "names", []string{"\x1b"}, "count", 3)
		var got map[string]any
		if err := json.Unmarshal([]byte(output.String()), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(map[string]any{
			"@level": level, "@module": "a.b", "@message": "said; (hidden)", "job": "x; y", "error": "bad (hidden)", "names": "[ ]", "count": 3.0,
		}, got); diff != "" {
			t.Error(diff)
		}
	}
}
