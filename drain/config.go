package drain

import "net/http"

// Config says how to reach Nomad. The agent passes it to the plugin as the nomad_* keys.
type Config struct {
	Address, Region, Token, HTTPAuth      string
	CACert, CAPath, ClientCert, ClientKey string
	TLSServerName                         string
	SkipVerify                            bool
	// AllocID is NOMAD_ALLOC_ID, which is set when the agent runs as a Nomad task.
	AllocID string
	// Transport replaces the network, for simulators. It is nil otherwise.
	Transport http.RoundTripper
}
