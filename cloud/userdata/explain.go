package userdata

import (
	"errors"
	"fmt"
	"regexp"
)

// refusal is an error of our own wording, which is known to hold no secret.
type refusal string

func (r refusal) Error() string { return string(r) }

func refusef(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

const (
	missingVar   = ".Vars has no key %s; add it to user_data_vars"
	literalBrace = `to keep {{ as text, write {{"{{"}}`
)

var linePattern = regexp.MustCompile(`^template: ` + templateName + `:(\d+)`)

// rewordings covers the errors of text/template, which quote values and the template's text and so are never
// passed on. Only names are taken from them. The first that matches wins.
var rewordings = []struct {
	pattern, fix string
}{
	{`range can't iterate over|to iterate over`, "range takes .Vars or a whole number"},
	{`error calling (eq|ne|lt|le|gt|ge|len|slice|call):`, "$1 cannot take those arguments"},
	{
		`can't evaluate field (\w{1,64}) in type \S+$`,
		"there is no field .$1 here; the fields are .Name, .AZ, .RandomUUID, .ShortRandomUUID, .PoolName, .IntroToken and .Vars " +
			"(inside range or with, begin with $$); " + literalBrace,
	},
	{`map has no entry for key ("\w{1,64}")$`, fmt.Sprintf(missingVar, "$1")},
	{
		`function ("\w{1,64}") not defined$`,
		"there is no function $1; besides Go's own there are env, file, base64, indent and toJSON; " + literalBrace,
	},
	{`undefined variable ("\$\w{1,64}")$`, "the variable $1 is not declared; declare it with :="},
	{`wrong number of args for (\w{1,64}):`, "$1 has the wrong number of arguments"},
	{`wrong type for value|expected \w+; found`, "an argument has the wrong type; check the order of the arguments"},
	{`template ".*" not defined$`, "it calls a template that it does not define"},
	{`unexpected EOF$`, "an if, range, with or define is still open where the file ends; add {{end}}"},
	{`unexpected (\{\{(?:end|else)\}\})$`, "$1 has nothing to close; remove it"},
	{`unclosed action started at ` + templateName + `:(\d+)$`, "the {{ on line $1 is not closed; add }}"},
	{`unclosed (?:action|comment)`, "a {{ is not closed; add }}"},
	{`unterminated`, "a quoted string is not closed; add the quote"},
	{`bad character U\+002D`, `a name cannot hold a hyphen; write index .Vars "my-key"`},
	{`U\+201[89CD]`, "it has a typographic quote; use a straight one"},
}

// explain turns an error of parsing or execution into a fix that gives the line and quotes no data.
func explain(err error) string {
	text, where := err.Error(), ""
	if line := linePattern.FindStringSubmatch(text); line != nil {
		where = "line " + line[1] + ": "
	}
	if ours, ok := errors.AsType[refusal](err); ok {
		return where + string(ours)
	}
	if found, ok := errors.AsType[leak](err); ok {
		return where + found.Error()
	}
	for _, r := range rewordings {
		// It is compiled only now, since a running plugin seldom comes here.
		pattern := regexp.MustCompile(r.pattern)
		if match := pattern.FindStringSubmatchIndex(text); match != nil {
			return where + string(pattern.ExpandString(nil, r.fix, text, match))
		}
	}
	return where + "what stands between {{ and }} is not valid in a Go template; fix it, or, " + literalBrace
}
