package config

import (
	"slices"
	"strings"
	"unicode"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// findings collects problems so that one mistake gives one error.
type findings struct {
	keys     []setting.Key
	problems setting.Problems
	failed   []string // keys that have an error, or that a wrong key was meant to be
}

// addNew adds the problems that do not follow from an earlier error.
func (f *findings) addNew(problems setting.Problems) {
	problems = slices.DeleteFunc(problems, f.follows)
	f.problems = append(f.problems, problems...)
	for _, problem := range problems {
		if !problem.Warning {
			f.fail(problem.Key)
		}
	}
}

func (f *findings) fail(name string) {
	f.failed = append(f.failed, name)
	for _, key := range f.keys {
		if spellings := key.Spellings(); slices.Contains(spellings, name) {
			f.failed = append(f.failed, spellings...)
		}
	}
}

// follows reports whether a problem is about a failed key, or asks for one that seems missing only because it failed.
func (f *findings) follows(problem setting.Problem) bool {
	if slices.Contains(f.failed, problem.Key) {
		return true
	}
	// "name" is also a plain word, which any mend may use.
	isFailedKey := func(word string) bool { return word != keyName && slices.Contains(f.failed, word) }
	words := strings.FieldsFunc(problem.Mend, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' })
	return problem.Value == "" && slices.ContainsFunc(words, isFailedKey)
}
