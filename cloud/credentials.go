package cloud

// Credential is one kind of secret that the plugin logs in with. No log shows it, and no server gets it.
type Credential struct {
	// Name is what a message calls it, such as "Nomad token".
	Name string
	// Variables are those of the environment that it is read from.
	Variables []string
	// Values come from the config, the environment and local files. Some may be empty.
	Values []string
}
