package userdata

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

// render is one execution of a template: its output, its functions, and the budget that they share.
type render struct {
	template *Template
	output   []byte
	steps    int
	built    int
	largest  int
	// disguised holds the texts that a function gave another form, in which a search of the output would miss them.
	disguised []string
	// taken holds what env and file have returned, so that a loop does not search it again.
	taken map[string]bool
}

var (
	errTooLong = refusef("it loops for too long; make its ranges smaller")
	errTooBig  = refusef("it builds more than %d KiB of text; make it smaller", maxValueBytes>>10)
	errTooWide = refusef("a width must be from 0 to %d", maxWidth)
)

// funcs also replaces each built-in function that can grow a string, and index, which forgives a missing key.
func (r *render) funcs() template.FuncMap {
	return template.FuncMap{
		"env": r.env, "file": r.file, "base64": r.base64, "indent": r.indent, "toJSON": r.toJSON,

		stepFunc: r.step, "index": r.index, "printf": r.printf,
		"print": r.bounded(fmt.Sprint), "println": r.bounded(fmt.Sprintln),
		"html": r.bounded(template.HTMLEscaper), "js": r.bounded(template.JSEscaper),
		"urlquery": r.bounded(template.URLQueryEscaper),
	}
}

func (r *render) Write(p []byte) (int, error) {
	if len(r.output)+len(p) > maxValueBytes {
		return 0, errTooBig
	}
	r.output = append(r.output, p...)
	return len(p), nil
}

// step costs more once long values exist, since comparing them takes longer.
func (r *render) step(weight int) (string, error) {
	const bytesPerStep = 64 << 10
	if r.steps += min(max(weight, 1), maxSteps) * (1 + r.largest/bytesPerStep); r.steps > maxSteps {
		return "", errTooLong
	}
	return "", nil
}

// keep pays for a value that a function has built.
func (r *render) keep(value string) (string, error) {
	r.largest = max(r.largest, len(value))
	if r.built += len(value); len(value) > maxValueBytes || r.built > maxBuiltBytes {
		return "", errTooBig
	}
	return value, nil
}

// quoted names an argument only if it stands in the template, since any other may be a secret.
func (r *render) quoted(argument string) string {
	if r.template.literals[argument] {
		return fmt.Sprintf("%.200q", argument)
	}
	return "(a computed name)"
}

func (r *render) env(name string, fallback ...string) (string, error) {
	if len(fallback) > 1 {
		return "", refusef("env takes a name, and at most one fallback")
	}
	if err := r.template.credentials.inVariable(name); err != nil {
		return "", err
	}
	if allowed := r.template.source.Env; allowed != nil && !slices.Contains(allowed, name) {
		return "", refusef("env %s is not in the agent's template_env; add it there, if servers may have its value", r.quoted(name))
	}
	if value := r.template.getenv(name); value != "" {
		return r.takeIn("env "+r.quoted(name), value)
	}
	if len(fallback) == 1 {
		return fallback[0], nil
	}
	return "", refusef(`env %s is unset or empty; set it for the agent, or give a fallback: env "NAME" ""`, r.quoted(name))
}

func (r *render) file(path string) (string, error) {
	const stepsPerRead = 100
	if _, err := r.step(stepsPerRead); err != nil {
		return "", err
	}
	content, err := readFile(r.template.source.Dir, path, maxValueBytes)
	if err != nil {
		return "", refusef("file %s: %s", r.quoted(path), err)
	}
	return r.takeIn("file "+r.quoted(path), string(normaliseIncluded(content)))
}

// takeIn is the one way by which a value from outside enters a render.
func (r *render) takeIn(where, value string) (string, error) {
	if !r.taken[value] {
		if err := r.template.credentials.inText(where, value); err != nil {
			return "", err
		}
		r.template.source.Secrets.Note(value)
		r.template.source.Secrets.Sent(value)
		r.taken[value] = true
	}
	return r.keep(value)
}

func (r *render) base64(text string) (string, error) {
	r.disguised = append(r.disguised, text)
	return r.keep(base64.StdEncoding.EncodeToString([]byte(text)))
}

// indent pads every line, the first too, as the function of that name does in Helm.
func (r *render) indent(width int, text string) (string, error) {
	if width < 0 || width > maxWidth {
		return "", errTooWide
	}
	if len(text)+width*strings.Count(text, "\n") > maxValueBytes {
		return "", errTooBig
	}
	r.disguised = append(r.disguised, text)
	pad := strings.Repeat(" ", width)
	return r.keep(pad + strings.ReplaceAll(text, "\n", "\n"+pad))
}

func (r *render) toJSON(value any) (string, error) {
	if plain, ok := value.(string); ok {
		r.disguised = append(r.disguised, plain)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return "", refusef("toJSON cannot encode that value; give it text, a number or .Vars")
	}
	return r.keep(strings.TrimSuffix(text.String(), "\n"))
}

func (r *render) index(collection, key any) (any, error) {
	switch collection := collection.(type) {
	case map[string]string:
		if name, ok := key.(string); ok {
			if value, found := collection[name]; found {
				return value, nil
			}
			return nil, refusef(missingVar, r.quoted(name))
		}
	case string:
		if i, ok := key.(int); ok && i >= 0 && i < len(collection) {
			return collection[i], nil
		}
	}
	return nil, refusef("index takes .Vars and a key, or a text and a position within it")
}

func (r *render) bounded(join func(...any) string) func(...any) (string, error) {
	return func(args ...any) (string, error) {
		if _, err := r.largestOf(args); err != nil {
			return "", err
		}
		return r.keep(join(args...))
	}
}

var (
	verbPattern   = regexp.MustCompile(`%[-+# .*\[\]0-9]*`)
	numberPattern = regexp.MustCompile(`[0-9]+`)
)

// printf bounds the result before it is built: each verb may repeat the largest argument, and pad its every part.
func (r *render) printf(format string, args ...any) (string, error) {
	largest, err := r.largestOf(args)
	if err != nil {
		return "", err
	}
	if _, err := r.step(len(format) / 8); err != nil {
		return "", err
	}
	parts, starWidth := 1, 0
	for _, arg := range args {
		switch arg := arg.(type) {
		case int:
			starWidth = max(starWidth, arg, -max(arg, -maxWidth-1))
		case byte:
			starWidth = max(starWidth, int(arg))
		case dot, Fields, map[string]string:
			parts = 8 + 2*len(r.template.source.Vars)
		}
	}
	bound := 0
	for _, verb := range verbPattern.FindAllString(format, -1) {
		width := 0
		if strings.Contains(verb, "*") {
			width = starWidth
		}
		for _, digits := range numberPattern.FindAllString(verb, -1) {
			number, _ := strconv.Atoi(digits) // on overflow it is the largest int
			width = max(width, number)
		}
		if width > maxWidth {
			return "", errTooWide
		}
		if bound += largest + width*parts; bound > 2*maxValueBytes {
			return "", errTooBig
		}
	}
	return r.keep(fmt.Sprintf(format, args...))
}

// largestOf returns the printed size of the largest argument, and refuses those that are too much together.
func (r *render) largestOf(args []any) (int, error) {
	largest, total := 0, 0
	for _, arg := range args {
		text, ok := arg.(string)
		if !ok {
			var err error
			if text, err = r.keep(fmt.Sprint(arg)); err != nil {
				return 0, err
			}
		}
		if total += len(text); total > maxValueBytes {
			return 0, errTooBig
		}
		largest = max(largest, len(text))
	}
	return largest, nil
}
