package userdata

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode/utf16"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const secret = "s3cretvalue"

var (
	fields = Fields{Name: "w-1", AZ: "az1", RandomUUID: "0123-4567", ShortRandomUUID: "0123", PoolName: "workers"}
	vars   = map[string]string{"token": secret, "a-b": `<"x">`}
)

func getenv(name string) string { return map[string]string{"TOKEN": secret}[name] }

func write(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// sourceOf saves a template, and a few files for it to include, in a directory that confines it.
func sourceOf(t testing.TB, text string) Source {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "t"), text)
	write(t, filepath.Join(dir, "script"), "\uFEFFa\r\nb")
	write(t, filepath.Join(dir, "binary"), "\x00\r\n")
	write(t, filepath.Join(dir, "secret"), secret)
	return Source{Path: "t", Dir: dir, Vars: vars, Limit: 49149}
}

func renderOnce(source Source) (string, error) {
	template, err := Load(source, getenv, nil)
	if err != nil {
		return "", err
	}
	data, err := template.Render(fields)
	return string(data), err
}

func wantRefusal(t *testing.T, err error, fix string) {
	t.Helper()
	problems, ok := errors.AsType[setting.Problems](err)
	if !ok || problems[0].Key != templateKey || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v; want a problem with %q and no secret", err, fix)
	}
}

func TestRender(t *testing.T) {
	for text, want := range map[string]string{
		"{{.Name}} {{.AZ}} {{.RandomUUID}} {{.ShortRandomUUID}} {{.PoolName}}": "w-1 az1 0123-4567 0123 workers",

		`{{.Vars.token}} {{index .Vars "a-b" | toJSON}}`:            secret + ` "<\"x\">"`,
		`{{env "TOKEN"}} {{env "UNSET" "x"}}{{env "UNSET" ""}}`:     secret + " x",
		`{{file "script" | indent 2}}`:                              "  a\n  b",
		`{{file "binary" | base64}}`:                                "AA0K",
		`{{range $k, $v := .Vars}}{{$k}};{{end}}`:                   "a-b;token;",
		`{{range 3}}{{if eq . 1}}{{continue}}{{end}}{{.}}{{end}}`:   "02",
		`{{range 0}}x{{else}}y{{end}}{{range 2000}}{{end}}`:         "y",
		`{{define "x"}}[{{.}}]{{end}}{{template "x" .AZ}}`:          "[az1]",
		`{{printf "%-4s|%03d|%*d" .AZ 7 2 1}} {{urlquery "a b"}}`:   "az1 |007| 1 a+b",
		"{{/* why */}}\n\n#!/bin/sh\n":                              "#!/bin/sh\n",
		"\n  no header, so nothing is trimmed":                      "\n  no header, so nothing is trimmed",
		`{{/* the image joins by itself */}}`:                       "",
		`{{define "x"}}{{end}}{{template "x"}}{{template "x"}}done`: "done",
	} {
		if got, err := renderOnce(sourceOf(t, text)); got != want || err != nil {
			t.Errorf("%s gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestNoTemplate(t *testing.T) {
	template, err := Load(Source{Gzip: true, Vars: vars}, getenv, nil)
	if err != nil {
		t.Fatal(err)
	}
	data, err := template.Render(fields)
	if _, problems := template.Inspect(data); data != nil || err != nil || template.Hash() != "" || len(problems) > 0 {
		t.Errorf("got %q, %v, hash %q and %v", data, err, template.Hash(), problems)
	}
}

func TestTemplatesAsEditorsSaveThem(t *testing.T) {
	const text = "#cloud-config\nhostname: {{.Name}} # é\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(text, "\n", "\r\n"))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{text, "\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), "\n \t" + text, string(wide)} {
		template, err := Load(sourceOf(t, saved), getenv, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := template.Render(fields); string(got) != "#cloud-config\nhostname: w-1 # é\n" {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
		// Servers store the hash: a change here would make every one of them drift.
		if template.Hash() != "41155ed2aeda8ca7" {
			t.Errorf("%q has hash %s", saved, template.Hash())
		}
	}
}

func TestHashTellsTextAndVariablesApart(t *testing.T) {
	hashes := map[string]bool{
		hashOf("a", nil): true, hashOf("b", nil): true,
		hashOf("a", map[string]string{"ab": "c"}): true, hashOf("a", map[string]string{"a": "bc"}): true,
	}
	if len(hashes) != 4 {
		t.Errorf("four inputs gave the hashes %v", hashes)
	}
}

func TestMistakesNameTheMendAndNoSecret(t *testing.T) {
	for text, fix := range map[string]string{
		"\n{{.Host}}":                            "line 2: there is no field .Host",
		"#\x00!\x00":                             "save it as UTF-8",
		"{{.Vars.tokn}}":                         `no key "tokn"`,
		`{{index .Vars "c-d"}}`:                  `no key "c-d"`,
		`{{index .Vars .Vars.token}}`:            "no key (a computed name)",
		`{{.Vars.a-b}}`:                          "hyphen",
		`{{env "UNSET"}}`:                        `env "UNSET" is unset`,
		`{{env (env "TOKEN")}}`:                  "is unset",
		`{{file "gone"}}`:                        `file "gone": there is no such file`,
		`{{file (file "secret")}}`:               "no such file",
		`{{range env "TOKEN"}}{{end}}`:           "range takes",
		`{{range $a, $b := .Vars.token}}{{end}}`: "range takes",
		`{{eq .Vars .}}`:                         "eq cannot take",
		`{{call .Vars.token}}`:                   "call cannot take",
		`{{indent .Vars.token 2}}`:               "wrong type",
		`{{indent "` + secret + `" 2}}`:          "wrong type",
		`{{base64}}`:                             "base64 has the wrong number",
		`{{ ds.meta_data.id }}`:                  `no function "ds"`,
		`{{$x}}`:                                 `variable "$x"`,
		`{{if true}}`:                            "add {{end}}",
		`{{end}}`:                                "{{end}} has nothing to close",
		"{{.Name\n\n":                            "the {{ on line 1",
		`{{env “A”}}`:                            "typographic",
		`{{ 1` + secret + ` }}`:                  "not valid in a Go template",
		`{{template "` + secret + `"}}`:          "does not define",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := renderOnce(sourceOf(t, text))
			if err != nil && strings.Contains(err.Error(), "EOF") {
				t.Errorf("%v would make the agent reset its policies", err)
			}
			wantRefusal(t, err, fix)
		})
	}
}

// Each of these would run for hours or take gigabytes. Render uses no goroutine, so its return is the proof.
func TestRunawayTemplatesAreRefused(t *testing.T) {
	const big = `{{$a := printf "%1000s" ""}}{{range 9}}{{$a = print $a $a}}{{end}}`
	for name, c := range map[string]struct{ text, fix string }{
		"silent loop":      {`{{range 1000000000000}}{{end}}`, "loops for too long"},
		"nested loops":     {`{{range 999}}{{range 999}}{{range 999}}{{end}}{{end}}{{end}}`, "loops for too long"},
		"loop in else":     {`{{with ""}}{{else}}{{range 0}}{{else}}{{range 1000000000000}}{{continue}}{{end}}{{end}}{{end}}`, "loops"},
		"loop in define":   {`{{block "x" .}}{{range 1000000000000}}{{end}}{{end}}`, "loops"},
		"refund":           {`{{range 1000000000000}}{{_step -1000}}{{end}}`, "loops"},
		"reads in a loop":  {`{{range 100000}}{{$a := file "binary"}}{{end}}`, "loops"},
		"long comparisons": {big + `{{$b := print $a}}{{range 20000}}{{if eq $a $b}}{{end}}{{end}}`, "loops"},
		"recursion":        {`{{define "a"}}{{template "b"}}{{end}}{{define "b"}}{{template "a"}}{{end}}`, "calls itself"},
		"fan-out":          {fanOut(), "loops"},
		"output":           {`{{range 5000}}` + strings.Repeat("x", 1000) + `{{end}}`, "builds more than"},
		"print doubling":   {`{{$a := "x"}}{{range 99}}{{$a = println $a $a}}{{end}}`, "builds more than"},
		"printf doubling":  {`{{$a := "x"}}{{range 99}}{{$a = printf "%[1]s%[1]s" $a}}{{end}}`, "builds more than"},
		"escape doubling":  {`{{$a := "\\"}}{{range 99}}{{$a = js $a}}{{end}}`, "builds more than"},
		"JSON doubling":    {`{{$a := "\\"}}{{range 99}}{{$a = toJSON $a}}{{end}}`, "builds more than"},
		"base64 growth":    {`{{$a := "x"}}{{range 999}}{{$a = base64 $a}}{{end}}`, "builds more than"},
		"many copies":      {big + `{{range 99}}{{$b := print $a}}{{end}}`, "builds more than"},
		"repeated verb":    {big + `{{printf "` + strings.Repeat("%[1]s", 9000) + `" $a}}`, "builds more than"},
		"printf width":     {`{{printf "%999999d" 1}}`, "width"},
		"star width":       {`{{printf "%*d" -999999 1}}`, "width"},
		"indent width":     {`{{indent 1000000000000 "x"}}`, "width"},
		"indented lines":   {`{{indent 1000 "` + strings.Repeat(`\n`, 9000) + `"}}`, "builds more than"},
		"variables":        {strings.Repeat(`{{$a := 1}}`, maxVariables+1), "variables"},
		"template size":    {strings.Repeat("x", maxTemplateBytes+1), "larger than 256 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := renderOnce(sourceOf(t, c.text))
			wantRefusal(t, err, c.fix)
		})
	}
}

// fanOut makes 2^40 calls with neither a loop nor recursion.
func fanOut() string {
	text, name := `{{define "x"}}{{end}}`, "x"
	for range 40 {
		text += `{{define "x` + name + `"}}` + strings.Repeat(`{{template "`+name+`"}}`, 2) + `{{end}}`
		name += "x"
	}
	return text + `{{template "` + name + `"}}`
}

func TestCloudLimitAndGzip(t *testing.T) {
	source := sourceOf(t, "#cloud-config\na: "+strings.Repeat("x", 983))
	source.Limit = 1000
	if _, err := renderOnce(source); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	source.Limit = 999
	_, err := renderOnce(source)
	wantRefusal(t, err, "1000 bytes, and the cloud takes 999; set user_data_gzip")

	source.Gzip = true
	template, _ := Load(source, getenv, nil)
	data, err := template.Render(fields)
	report, problems := template.Inspect(data)
	if err != nil || len(problems) > 0 || !isGzip(data) || report != (Report{Bytes: len(data), PlainBytes: 1000, CloudConfig: true}) {
		t.Errorf("with gzip: %+v, %v, %v", report, err, problems)
	}
	source.Limit = 10
	_, err = renderOnce(source)
	wantRefusal(t, err, "after gzip")
}

func TestInspect(t *testing.T) {
	for text, fix := range map[string]string{
		"#cloud-config\n":                                "",
		"#cloud-config\n---\na: 1\na: 2\n":               "",
		"#cloud-config-archive\n- type: x\n":             "",
		"#!/bin/sh\n\t: [":                               "",
		"#cloud-config\na: 1\n\tb: {{.Vars.token}}\n":    "not valid YAML near line",
		"#cloud-config\na: *{{.Vars.token}}\n":           "not valid YAML",
		"#cloud-config\n- {{.Vars.token}}\n":             "not a YAML mapping",
		"#cloud-config\na: 1\n---\nb: {{.Vars.token}}\n": "more than one",
		"# cloud-config\na: {{.Vars.token}}\n":           "would ignore it",
		"":                                               "renders to nothing",
	} {
		for _, gzipped := range []bool{false, true} {
			source := sourceOf(t, text)
			source.Gzip = gzipped
			template, _ := Load(source, getenv, nil)
			data, _ := template.Render(fields)
			if _, problems := template.Inspect(data); fix != "" {
				wantRefusal(t, problems, fix)
			} else if len(problems) > 0 {
				t.Errorf("%q gave %v", text, problems)
			}
		}
	}
}

func TestConcurrentRendersHaveTheirOwnBudgets(t *testing.T) {
	template, err := Load(sourceOf(t, `{{range 20000}}{{end}}{{.Name}}`), getenv, nil)
	if err != nil {
		t.Fatal(err)
	}
	var renders sync.WaitGroup
	for name := range strings.SplitSeq("a b c d e f g h", " ") {
		renders.Go(func() {
			if got, err := template.Render(Fields{Name: name}); string(got) != name {
				t.Errorf("got %q, %v; want %q", got, err, name)
			}
		})
	}
	renders.Wait()
}

func FuzzTemplate(f *testing.F) {
	f.Add("#cloud-config\na: {{.Vars.token | base64 | indent 2}}")
	f.Add(`{{range $k, $v := .Vars}}{{printf "%5s" $v | file}}{{end}}`)
	f.Add(`{{define "a"}}{{range .}}{{end}}{{end}}{{template "a" env "TOKEN"}}`)
	source := sourceOf(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		write(t, filepath.Join(source.Dir, source.Path), text)
		data, err := renderOnce(source)
		if err != nil && !strings.Contains(text, secret) {
			wantRefusal(t, err, "")
		}
		if len(data) > source.Limit {
			t.Errorf("%d bytes passed the limit", len(data))
		}
		if fix := checkYAML([]byte(data)); strings.Contains(fix, secret) {
			t.Errorf("%q holds the secret", fix)
		}
	})
}
