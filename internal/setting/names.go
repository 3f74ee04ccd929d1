package setting

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agext/levenshtein"
)

const (
	maxSuggestions = 5
	maxCompared    = 300 // bounds the edit distance's quadratic cost
)

// Named is something in a cloud that a policy may call by name or by ID.
type Named struct{ ID, Name string }

// Find picks the one item that text names: by ID, by its exact name, or by its name in another case.
// Its error is a fix that lists the rivals or the nearest names. what is a noun such as "image".
func Find[T any](what, text string, items []T, named func(T) Named) (T, error) {
	var none T
	for _, matches := range []func(Named) bool{
		func(n Named) bool { return strings.EqualFold(n.ID, text) },
		func(n Named) bool { return n.Name == text },
		func(n Named) bool { return strings.EqualFold(n.Name, text) },
	} {
		var found []T
		var rivals []string
		for _, item := range items {
			if n := named(item); matches(n) {
				found, rivals = append(found, item), append(rivals, fmt.Sprintf("%s (%s)", n.Name, n.ID))
			}
		}
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return none, fmt.Errorf("%q names more than one %s: %s; use an ID", text, what, strings.Join(rivals, ", "))
		}
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = named(item).Name
	}
	fix := "this account sees none at all"
	if len(names) > 0 {
		fix = "the nearest are " + strings.Join(Nearest(text, names), ", ")
	}
	return none, errors.New("there is no " + what + " " + fmt.Sprintf("%q; ", text) + fix)
}

// Nearest returns the few names that are most like text, best first.
func Nearest(text string, names []string) []string {
	distances := make(map[string]int, len(names))
	for _, name := range names {
		distances[name] = distance(text, name)
	}
	sorted := slices.Compact(slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	}))
	return sorted[:min(len(sorted), maxSuggestions)]
}

// NearMiss returns the word that text is most likely a slip for.
func NearMiss(text string, words []string) (string, bool) {
	const mostAllowed = 2
	// Lengths are far cheaper to compare than letters, and rule out most words.
	length := utf8.RuneCountInString(fold(text))
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		difference := utf8.RuneCountInString(fold(word)) - length
		return max(difference, -difference) > mostAllowed
	})
	if len(words) == 0 {
		return "", false
	}
	word := Nearest(text, words)[0]
	allowed := 1
	if len(word) >= 8 {
		allowed = mostAllowed
	}
	return word, distance(text, word) <= allowed
}

var dropJoiners = strings.NewReplacer("-", "", "_", "", " ", "")

func fold(s string) string { return dropJoiners.Replace(strings.ToLower(s[:min(len(s), maxCompared)])) }

func distance(a, b string) int { return levenshtein.Distance(fold(a), fold(b), nil) }
