package userdata

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
)

// shortestCredential is the least that ordinary text is not likely to hold by chance.
const shortestCredential = 8

// leak refuses a template that has one of the plugin's credentials within reach. The refusal comes where the template
// reads it, so what it would go on to do with the value does not matter.
type leak struct{ where, credential string }

func (l leak) Error() string {
	return fmt.Sprintf("%s holds the plugin's own %s, which any task on a server could read, so no server is created; "+
		"remove it, or give the servers a credential of their own, in another variable or file", l.where, l.credential)
}

// detector finds one credential.
type detector struct {
	cloud.Credential
	// forms are the ways to write its values, without white space.
	forms []string
	// assigned finds the values that are too short for that, where they are given as a secret.
	assigned []*regexp.Regexp
}

type detectors []detector

func detectorsOf(credentials []cloud.Credential) detectors {
	all := make(detectors, len(credentials))
	for i, credential := range credentials {
		all[i].Credential = credential
		for _, value := range credential.Values {
			all[i].learn(strings.TrimSpace(value))
		}
	}
	return all
}

func (d *detector) learn(value string) {
	switch {
	case value == "":
	case len(squeeze(value)) < shortestCredential:
		const name = `(?i:password|secret|token)["']?[ \t]*[:=][ \t]*["']?`
		d.assigned = append(d.assigned, regexp.MustCompile(name+regexp.QuoteMeta(strings.ToValidUTF8(value, "\uFFFD"))+`(?:$|[\s"',;}])`))
	default:
		for _, form := range append(redact.Spellings(value), inBase64(value)...) {
			d.forms = append(d.forms, squeeze(form))
		}
	}
}

// inBase64 returns what a value becomes within a longer text, at each of the three places where it can begin.
func inBase64(value string) (forms []string) {
	for before := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), value...))
		// A character holds six bits, and those at either end are shared with the bytes around the value.
		forms = append(forms, encoded[(before*8+5)/6:(before+len(value))*8/6])
	}
	return forms
}

// squeeze undoes indenting and the wrapping of lines.
func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

// inVariable goes by the name, so that check gives the same answer where the variable is not set.
func (all detectors) inVariable(name string) error {
	for _, d := range all {
		if slices.Contains(d.Variables, name) {
			return leak{fmt.Sprintf("env %q", name), d.Name}
		}
	}
	return nil
}

// inText also looks into a text that is in base64 or gzip as a whole, or in both.
func (all detectors) inText(where, text string) error {
	decoded := unwrapBase64([]byte(text))
	unpacked, _ := decompress(decoded) // what is not gzip after all has been searched as it is
	for _, layer := range slices.Compact([]string{text, string(decoded), string(unpacked)}) {
		squeezed := squeeze(layer)
		for _, d := range all {
			if slices.ContainsFunc(d.forms, func(form string) bool { return strings.Contains(squeezed, form) }) ||
				slices.ContainsFunc(d.assigned, func(pattern *regexp.Regexp) bool { return pattern.MatchString(layer) }) {
				return leak{where, d.Name}
			}
		}
	}
	return nil
}
