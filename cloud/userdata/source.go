// Package userdata renders a policy's template into the bytes that a cloud takes.
package userdata

// Source says where a template is, and what it may do.
type Source struct {
	Path  string // empty if the policy has no template
	Vars  map[string]string
	Gzip  bool
	Dir   string // template_dir: confines Path and the file function, unless it is empty
	Limit int    // the most bytes that the cloud takes
}

// Fields is what a template knows about its instance, besides .Vars.
type Fields struct {
	Name, AZ, RandomUUID, ShortRandomUUID, PoolName string
}
