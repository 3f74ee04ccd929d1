// Package cloud is what the core knows about any cloud: the Provider, its instances, our marks and error kinds.
package cloud

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// Driver is one cloud, under the name that the agent knows it by.
type Driver struct {
	Name string
	// MaxUserData is the most user data that the cloud takes, in bytes before base64.
	MaxUserData int
	// NewAccount returns empty settings for the agent's target block.
	NewAccount func() Account
	// NewServerSpec returns empty settings for a policy's target block.
	NewServerSpec func() ServerSpec
	// Guide returns what the init command needs.
	Guide func() Guide
}

// Account is the cloud's part of the agent config.
type Account interface {
	// Keys returns the rows that fill this Account.
	Keys() []setting.Key
	// Connect completes the settings from the environment and local files. It uses no network.
	// The Session is nil if any problem is an error.
	Connect(Options) (Session, setting.Problems)
	// Credentials returns the secrets in every place that a login may come from, whether it is the one in use or not.
	// It uses no network, and leaves what is missing or wrong for Connect to report.
	Credentials(getenv func(string) string) []Credential
}

// ServerSpec is the cloud's part of a policy: what a new instance looks like.
type ServerSpec interface {
	// Keys returns the rows that fill this spec.
	Keys() []setting.Key
	// Check finds what single keys cannot show: rival or missing keys, and names that this cloud refuses.
	// It uses no network.
	Check(PoolSpec) setting.Problems
	// FullSizeName returns the cloud's own name for a size that a person wrote.
	FullSizeName(text string) string
}

// Options is what the core lends to a Session.
type Options struct {
	// HTTP returns a client of the shared HTTP layer, cloud/transport. A nil config trusts the system's roots.
	HTTP   func(*tls.Config) *http.Client
	Getenv func(string) string
	Log    hclog.Logger
	// Secrets is the process's one filter. The cloud's own words pass through its Quote.
	Secrets *redact.Filter
	// ActionTimeout bounds a provider's own waits, such as for a busy load balancer.
	ActionTimeout time.Duration
}

// Session is one login, shared by the pools of one target block. It logs in when first used.
type Session interface {
	// Login proves the credentials, the region and the endpoints with read-only requests.
	Login(ctx context.Context) error
	// AllPools returns every instance that carries any pool's mark, with that pool's name as its Pool.
	// With an error it may still return those that it did find.
	AllPools(ctx context.Context) ([]Instance, error)
	// Provider binds the session to a pool. The spec comes from the same Driver, and has passed Check.
	Provider(PoolSpec, ServerSpec) Provider
}

// PoolSpec holds the policy keys that every cloud shares.
type PoolSpec struct {
	Name           string
	FixedName      string // set if NamePrefix is not
	NamePrefix     string
	SecurityGroups []string
	SpreadZones    bool // evenly_split_azs
}

// NameSuffixLength is how much of a random UUID follows a name prefix.
const NameSuffixLength = 13

// InstanceName returns the name of the instance that was given this random UUID.
func (p PoolSpec) InstanceName(randomUUID string) string {
	if p.FixedName != "" {
		return p.FixedName
	}
	return p.NamePrefix + randomUUID[:NameSuffixLength]
}
