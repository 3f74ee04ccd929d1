package setting

import (
	"fmt"
	"slices"
	"strings"
)

const maxQuotedRunes = 80

// Problem is one thing wrong with one key, and how to fix it.
type Problem struct {
	Key     string
	Value   string
	Fix     string
	Warning bool
}

func (p Problem) Error() string {
	if p.Value == "" {
		return p.Key + ": " + p.Fix
	}
	value := []rune(p.Value)
	if len(value) > maxQuotedRunes {
		value = append(value[:maxQuotedRunes], '…')
	}
	return fmt.Sprintf("%s = %q: %s", p.Key, string(value), p.Fix)
}

// Problems is everything found in one pass. As an error it lists them all.
type Problems []Problem

// Errorf adds a problem that stops the work.
func (ps *Problems) Errorf(key, value, fix string, args ...any) {
	*ps = append(*ps, Problem{Key: key, Value: value, Fix: fmt.Sprintf(fix, args...)})
}

// Warnf adds a problem that does not stop the work.
func (ps *Problems) Warnf(key, value, fix string, args ...any) {
	*ps = append(*ps, Problem{Key: key, Value: value, Fix: fmt.Sprintf(fix, args...), Warning: true})
}

// Err returns the problems that are not warnings, or nil if there are none.
func (ps Problems) Err() error {
	if fatal := ps.only(false); len(fatal) > 0 {
		return fatal
	}
	return nil
}

// Warnings returns the problems that do not stop the work.
func (ps Problems) Warnings() Problems { return ps.only(true) }

func (ps Problems) only(warning bool) Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Warning != warning })
}

func (ps Problems) Error() string {
	if len(ps) == 1 {
		return ps[0].Error()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d problems:", len(ps))
	for i, p := range ps {
		fmt.Fprintf(&text, " (%d) %s.", i+1, strings.TrimSuffix(p.Error(), "."))
	}
	return text.String()
}

// Warning is the error of a field that took its value but has something to say about it.
type Warning string

func (w Warning) Error() string { return string(w) }
