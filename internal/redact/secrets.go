package redact

import (
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// shortest is the least that is hidden wherever it stands. Less would blank parts of ordinary words.
	shortest = 8
	// shortestWord is the least that is hidden where it stands as a whole word.
	shortestWord = 4
	// generationSize bounds the secrets of which each launch and each login may bring new ones.
	generationSize = 8192
)

// secrets is a set that can be searched for in one pass over a text.
type secrets struct {
	values  map[string]bool
	byStart map[string][]string // each spelling, under its first bytes
	words   map[string]bool     // the spellings that are too short for that
}

// add takes a value line by line, since a reply may quote only one of them.
func (s *secrets) add(value string, least int) {
	if s.values == nil {
		s.values, s.byStart, s.words = map[string]bool{}, map[string][]string{}, map[string]bool{}
	}
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) < least || s.values[line] {
			continue
		}
		line = strings.Clone(line) // or it would keep the whole value in memory
		s.values[line] = true
		for _, spelling := range Spellings(line) {
			if len(spelling) >= shortest {
				s.byStart[spelling[:shortest]] = append(s.byStart[spelling[:shortest]], spelling)
			} else if len(spelling) >= least {
				s.words[spelling] = true
			}
		}
	}
}

// Spellings returns the ways in which a file, a reply, or our own quoting of one may write a secret.
func Spellings(secret string) []string {
	inJSON, _ := json.Marshal(secret) // any string can be encoded
	quoted := strconv.Quote(secret)
	all := []string{
		secret, strings.Join(strings.Fields(secret), " "), string(inJSON[1 : len(inJSON)-1]), quoted[1 : len(quoted)-1],
		html.EscapeString(secret), url.QueryEscape(secret), strings.ReplaceAll(secret, "'", "''"),
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// cut says when the start of a secret counts as the secret, besides before an ellipsis.
type cut struct {
	// enough, unless it is 0, is a length that always does.
	enough int
	// atEnd is for a text that may have been cut off, as Nova's faults are.
	atEnd bool
}

func (c cut) counts(length int, after string) bool {
	return c.enough > 0 && length >= c.enough || c.atEnd && after == "" || strings.HasPrefix(after, "…") || strings.HasPrefix(after, "...")
}

// lengthAt returns the length of the longest secret at this place of the text, or 0.
func (s *secrets) lengthAt(text string, at int, short cut) int {
	longest, rest := s.wordAt(text, at), text[at:]
	if len(rest) < shortest {
		return longest
	}
	for _, secret := range s.byStart[rest[:shortest]] {
		same := shortest
		for same < min(len(secret), len(rest)) && secret[same] == rest[same] {
			same++
		}
		if same == len(secret) || short.counts(same, rest[same:]) {
			longest = max(longest, same)
		}
	}
	return longest
}

func (s *secrets) wordAt(text string, at int) int {
	if len(s.words) == 0 || splitsWord(text, at) {
		return 0
	}
	for end := min(at+shortest-1, len(text)); end >= at+shortestWord; end-- {
		if s.words[text[at:end]] && !splitsWord(text, end) {
			return end - at
		}
	}
	return 0
}

func splitsWord(text string, at int) bool {
	inWord := func(b byte) bool { return unicode.IsLetter(rune(b)) && b < utf8.RuneSelf || unicode.IsDigit(rune(b)) }
	return at > 0 && at < len(text) && inWord(text[at-1]) && inWord(text[at])
}

// recentSecrets forgets a secret once thousands of others have been added since.
type recentSecrets struct{ newer, older secrets }

func (r *recentSecrets) add(value string, least int) {
	if len(r.newer.values) >= generationSize {
		r.newer, r.older = secrets{}, r.newer
	}
	r.newer.add(value, least)
}

func (r *recentSecrets) lengthAt(text string, at int, short cut) int {
	return max(r.newer.lengthAt(text, at, short), r.older.lengthAt(text, at, short))
}
