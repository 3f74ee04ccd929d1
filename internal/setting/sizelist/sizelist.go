// Package sizelist turns a policy's list of sizes, which may hold patterns, into the sizes that it stands for.
package sizelist

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// Size is one of a cloud's.
type Size struct {
	setting.Named
	CPUs, MemoryMB, DiskGB, Devices int
	// Unusable says why a pattern leaves it out, in words that follow its name. It is empty if it can be used.
	Unusable string
}

// Entry is a size in its place in the list.
type Entry struct {
	Size
	// Matched is true if only a pattern names it.
	Matched bool
}

// IsPattern reports whether text is a pattern, should no size have it as its name.
func IsPattern(text string) bool { return strings.ContainsAny(text, "*?[") }

// Match ignores case, as names do. A malformed pattern matches nothing.
func Match(pattern, name string) bool {
	matched, _ := path.Match(fold(pattern), fold(name))
	return matched
}

// fold also hides slashes, at which path.Match would end a star.
func fold(text string) string { return strings.ReplaceAll(strings.ToLower(text), "/", "\x00") }

// Expand returns each size once, in order of preference. what is a noun such as "flavor", and key is for the problems.
func Expand(key, what string, texts []string, all []Size) (entries []Entry, problems setting.Problems) {
	exact, taken := map[string]Size{}, map[string]bool{}
	for _, text := range texts {
		size, err := setting.Find(what, text, all, func(s Size) setting.Named { return s.Named })
		if err == nil {
			exact[text], taken[size.ID] = size, true
		} else if !IsPattern(text) {
			problems.Errorf(key, text, "%v", err)
		}
	}
	for _, text := range texts {
		size, isExact := exact[text]
		if isExact && !slices.ContainsFunc(entries, func(e Entry) bool { return e.ID == size.ID }) {
			entries = append(entries, Entry{Size: size})
		}
		if isExact || !IsPattern(text) {
			continue
		}
		matches, err := matching(what, text, all)
		if err != nil {
			problems.Errorf(key, text, "%v", err)
		}
		for _, match := range matches {
			if !taken[match.ID] {
				entries, taken[match.ID] = append(entries, Entry{Size: match, Matched: true}), true
			}
		}
	}
	return devicesLast(entries), problems
}

// matching returns the usable sizes that a pattern matches, the smallest first.
func matching(what, pattern string, all []Size) ([]Size, error) {
	if _, err := path.Match(fold(pattern), ""); err != nil {
		return nil, errors.New(`it is neither a name nor a pattern; close each "[", or write "\[" for the character`)
	}
	matches := slices.DeleteFunc(slices.Clone(all), func(s Size) bool { return !Match(pattern, s.Name) })
	if len(matches) == 0 {
		return nil, noMatch(what, pattern, all)
	}
	slices.SortFunc(matches, func(a, b Size) int {
		return cmp.Or(cmp.Compare(a.Devices, b.Devices), cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.MemoryMB, b.MemoryMB),
			cmp.Compare(a.DiskGB, b.DiskGB), cmp.Compare(a.Name, b.Name))
	})
	largest := matches[len(matches)-1]
	if matches = slices.DeleteFunc(matches, func(s Size) bool { return s.Unusable != "" }); len(matches) == 0 {
		return nil, fmt.Errorf("no %s that the pattern matches can be used: the largest, %s, %s; fix that, or the pattern", what, largest.Name, largest.Unusable)
	}
	return matches, nil
}

func noMatch(what, pattern string, all []Size) error {
	if len(all) == 0 {
		return fmt.Errorf("the pattern matches no %s; this account sees none at all", what)
	}
	names := make([]string, len(all))
	for i, size := range all {
		names[i] = size.Name
	}
	return fmt.Errorf("the pattern matches no %s; it must match a whole name, and the nearest are %s", what, strings.Join(setting.Nearest(pattern, names), ", "))
}

// devicesLast keeps a pattern from falling back to a costly GPU while a plain size is left.
func devicesLast(entries []Entry) []Entry {
	var ordered, held []Entry
	end := 0
	for i, entry := range entries {
		if entry.Devices == 0 {
			end = i + 1
		}
	}
	for _, entry := range entries[:end] {
		if entry.Matched && entry.Devices > 0 {
			held = append(held, entry)
		} else {
			ordered = append(ordered, entry)
		}
	}
	return slices.Concat(ordered, held, entries[end:])
}
