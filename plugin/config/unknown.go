package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// block is a place where keys are written, as a message calls it.
type block string

const (
	agentBlock  block = "the target block of the agent config"
	policyBlock block = "the target block of a policy"
)

// word is one spelling of one key, and where it belongs.
type word struct {
	spelling string
	key      setting.Key
	block    block
	driver   string
}

// vocabulary is every key of every driver, for telling what an unknown key was meant to be.
type vocabulary struct {
	driver       string
	own, foreign []word
}

func (p Parser) vocabulary() vocabulary {
	v := vocabulary{driver: p.Driver.Name, own: wordsOf(p.Driver)}
	for _, other := range p.Others {
		if other.Name != p.Driver.Name {
			v.foreign = append(v.foreign, wordsOf(other)...)
		}
	}
	return v
}

func wordsOf(driver cloud.Driver) (words []word) {
	add := func(in block, keys []setting.Key) {
		for _, key := range keys {
			for _, spelling := range key.Spellings() {
				words = append(words, word{spelling: spelling, key: key, block: in, driver: driver.Name})
			}
		}
	}
	add(agentBlock, append(agentKeys(new(Agent)), driver.NewAccount().Keys()...))
	add(policyBlock, append(policyKeys(new(Policy)), driver.NewServerSpec().Keys()...))
	return words
}

// judge reports a key that the block's table lacks. It never sees the value, which may be a secret.
func (v vocabulary) judge(found *findings, in block, name string) {
	shown := printable(name)
	meant, ok := v.meaning(in, name)
	switch {
	case in == agentBlock && strings.HasPrefix(name, "nomad_"):
		// The agent sends more of these than we use, and a later one may send others.
		if ok && meant.block == in {
			found.problems.Warnf(shown, "", "it is ignored; did you mean %q?", meant.key.Name)
		}
	case !ok:
		found.problems.Warnf(shown, "", "%s has no such key, so it is ignored; remove it", v.driver)
	case meant.driver != v.driver:
		found.problems.Errorf(shown, "", "it is a key of %s; %s", meant.driver, v.equivalent(found, in, meant))
	case meant.block == in:
		found.problems.Errorf(shown, "", "there is no such key; did you mean %q?", meant.key.Name)
		found.fail(meant.key.Name)
	case meant.key.Name == keyDryRun:
		found.problems.Errorf(shown, "", "here it would not stop any change; write %s in %s", keyDryRun, meant.block)
	case meant.key.Secret && in == policyBlock:
		found.problems.Errorf(shown, "", "the agent logs every policy, so no secret belongs here; write %s in %s", meant.key.Name, meant.block)
	default:
		found.problems.Warnf(shown, "", "it is ignored here; write %s in %s", meant.key.Name, meant.block)
	}
}

// meaning prefers a key that is spelt just so, wherever it belongs, to a slip for one that belongs here.
func (v vocabulary) meaning(in block, name string) (word, bool) {
	here := slices.DeleteFunc(slices.Clone(v.own), func(w word) bool { return w.block != in })
	all := slices.Concat(here, v.own, v.foreign)
	if i := slices.IndexFunc(all, func(w word) bool { return strings.EqualFold(w.spelling, setting.Clean(name)) }); i >= 0 {
		return all[i], true
	}
	for _, words := range [][]word{here, v.own} {
		spellings := make([]string, len(words))
		for i, w := range words {
			spellings[i] = w.spelling
		}
		if spelling, ok := setting.NearMiss(name, spellings); ok {
			return words[slices.Index(spellings, spelling)], true
		}
	}
	return word{}, false
}

func (v vocabulary) equivalent(found *findings, in block, foreign word) string {
	var names []string
	for _, w := range v.own {
		if w.key.Idea == "" || w.key.Idea != foreign.key.Idea || w.spelling != w.key.Name {
			continue
		}
		if w.block == in {
			names = append(names, w.spelling)
			found.fail(w.spelling)
		} else {
			names = append(names, w.spelling+" in "+string(w.block))
		}
	}
	if len(names) == 0 {
		return v.driver + " has no equivalent, so remove it"
	}
	return fmt.Sprintf("with %s, write %s", v.driver, strings.Join(names, " or "))
}

// printable makes stray spaces and invisible characters in a key's name show, and bounds its length.
func printable(name string) string {
	quoted := fmt.Sprintf("%+.64q", name)
	if name != "" && quoted == strconv.Quote(name) && len(quoted) == len(name)+2 && !strings.Contains(name, " ") {
		return name
	}
	return quoted
}
