// Package userdata renders a policy's template into the bytes that a cloud takes.
package userdata

import "github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"

// Source says where a template is, and what it may do.
type Source struct {
	Path  string // empty if the policy has no template
	Vars  map[string]string
	Gzip  bool
	Dir   string // template_dir: confines Path and the file function, unless it is empty
	Limit int    // the most bytes that the cloud takes
	// Env is template_env: the variables that the env function may read. If it is nil, all may be read.
	Env []string
	// IntroToken is true if each server gets an introduction token.
	IntroToken bool
	// Secrets, if set, is told of each line that is rendered, and of what env and file return.
	// Vars are hidden only in a cloud's words, since most are names that our own messages need.
	Secrets *redact.Filter
}

// Fields is what a template knows about its instance, besides .Vars.
type Fields struct {
	Name, AZ, RandomUUID, ShortRandomUUID, PoolName string
	// IntroToken is empty, and left out of `toJSON .`, unless the policy asks for one.
	IntroToken string `json:",omitempty"`
}
