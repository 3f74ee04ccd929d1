package agentfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const refused = "the agent would refuse this file: "

// syntax is HCL's native one, or its JSON.
type syntax struct {
	measure func(src []byte) *overLimit
	parse   func(src []byte, path string) (*hcl.File, hcl.Diagnostics)
}

var syntaxes = map[string]syntax{
	".json": {measureJSON, hcljson.Parse},
	".hcl": {measureHCL, func(src []byte, path string) (*hcl.File, hcl.Diagnostics) {
		return hclsyntax.ParseConfig(src, path, hcl.InitialPos)
	}},
}

// parseWithinLimits returns a body that is safe to evaluate, or why there is none.
func (s syntax) parseWithinLimits(src []byte, path string) (hcl.Body, hcl.Diagnostics, *overLimit) {
	if over := s.measure(src); over != nil {
		return nil, nil, over
	}
	parsed, diagnostics := s.parse(src, path)
	if diagnostics.HasErrors() {
		return nil, diagnostics, nil
	}
	if native, ok := parsed.Body.(*hclsyntax.Body); ok { // the agent takes a string in JSON as it stands
		if over := measureExpressions(native); over != nil {
			return nil, nil, over
		}
	}
	return parsed.Body, nil, nil
}

// parse returns a file's body, or nil after reporting why it has none.
func (f *Files) parse(path string) hcl.Body {
	syntax, known := syntaxes[strings.ToLower(filepath.Ext(path))]
	if !known {
		f.errorf(path, refused+"its name must end in .hcl or .json")
		return nil
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		f.errorf(path, "it is not a regular file of at most %d KiB; name one that is", maxFileBytes>>10)
		return nil
	}
	src, err := os.ReadFile(path)
	if err != nil {
		f.unreadable(path, err)
		return nil
	}
	body, diagnostics, over := syntax.parseWithinLimits(src, path)
	if plain := setting.PlainText(src); body == nil && !bytes.Equal(plain, src) {
		body, diagnostics, over = syntax.parseWithinLimits(plain, path)
		if body != nil {
			f.errorf(path, refused+"it has a byte-order mark, UTF-16 or CR line ends; save it as plain UTF-8 with LF")
		}
	}
	switch {
	case over != nil:
		f.errorf(fmt.Sprintf("%s:%d", path, over.line), "this file is past a limit: %s", over.what)
	case body == nil:
		f.report(path, diagnostics[:1]) // the rest follow from the first
	case strings.EqualFold(filepath.Ext(path), ".hcl") && endsInAComment(src):
		f.errorf(path, "it has CR line ends, so the agent takes all after the first # or // for one comment; save it with LF")
	}
	return body
}

// endsInAComment is true of a file with CR line ends that still parses, because nothing ends its first comment.
func endsInAComment(src []byte) bool {
	if bytes.Contains(src, []byte("\n")) {
		return false
	}
	tokens, _ := hclsyntax.LexConfig(bytes.TrimSpace(src), "", hcl.InitialPos)
	last := tokens[max(len(tokens)-2, 0)] // before the end of the file
	return last.Type == hclsyntax.TokenComment && bytes.Contains(last.Bytes, []byte("\r"))
}

// structural matches the summaries whose details hold only names and types. Others may quote a value.
var structural = regexp.MustCompile(`^(Unsupported (argument|block type)|Missing (required argument|\w+ (block|for \w+))|` +
	`Extraneous (JSON object property|label for \w+)|Duplicate \w+( block)?|Attribute redefined|Unsuitable value type)$`)

var fixes = map[string]string{
	"Variables not allowed":      "Put text in double quotes, and write $${ for a literal ${.",
	"Function calls not allowed": "The agent has no functions; write the value itself.",
	"Invalid escape sequence":    `Write \\ for a backslash.`,
	"Invalid multi-line string":  "Close the quote, or use a heredoc.",
	"Invalid character":          "Use straight double quotes and plain spaces.",
	"Invalid JSON keyword":       "Put text in double quotes.",
	"Invalid start of value":     "JSON has no comments, and its text is in straight double quotes.",
	"Missing value":              "The file is empty, or ends too soon.",
}

// report adds the diagnostics as problems, and says whether there were any.
func (f *Files) report(path string, diagnostics hcl.Diagnostics) bool {
	reported := map[string]bool{}
	for _, d := range diagnostics {
		place, fix := path, fixes[d.Summary]
		if d.Subject != nil {
			place = fmt.Sprintf("%s:%d", path, d.Subject.Start.Line)
		}
		if reported[place] || strings.Contains(d.Detail, "must be known") { // an echo of a value that failed
			continue
		}
		reported[place] = true
		if structural.MatchString(d.Summary) {
			fix = strings.Replace(strings.TrimSuffix(d.Detail, ".")+".", "?.", "?", 1)
		}
		if strings.Contains(fix, "string required") {
			fix += ` Write a list as one string, such as "a,b".`
		}
		if fix == "" {
			fix = "Fix the syntax there."
		}
		f.errorf(place, refused+"%s. %s", d.Summary, fix)
	}
	return diagnostics.HasErrors()
}

// checkDurations reports bad durations in the agent's own types, which keep each as text in a field named …HCL.
func (f *Files) checkDurations(path string, value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		f.checkDurations(path, value.Elem())
	case reflect.Slice:
		for _, item := range value.Seq2() {
			f.checkDurations(path, item)
		}
	case reflect.Struct:
		for field, content := range value.Fields() {
			if !strings.HasSuffix(field.Name, "HCL") {
				f.checkDurations(path, content)
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("hcl"), ",")
			text := content.String()
			if _, err := time.ParseDuration(text); err != nil && text != "" && (name != "query_window" || text != "instant") {
				f.errorf(path, refused+`%s = %.40q is not a duration; write one such as "90s" or "5m"`, name, text)
			}
		}
	}
}

// oneLine flattens the agent's lists of errors.
func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
