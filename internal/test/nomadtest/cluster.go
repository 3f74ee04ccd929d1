// Package nomadtest runs real Nomad agents for tests and the demo. They talk only to each other and to stubs on
// loopback, run as nobody when started by root, and end with their Cluster or with this process, however it dies.
package nomadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
)

// LeastPolicy is the ACL policy that the plugin needs.
const LeastPolicy = `
node { policy = "write" }
namespace "*" { capabilities = ["read-job"] }
`

// Options says what kind of cluster to start. The zero value is ready.
type Options struct {
	// ACL turns ACLs on and bootstraps them.
	ACL bool
	// TLS makes every agent demand a certificate, for RPC and for HTTP.
	TLS bool
	// StrictIntroduction refuses a new client that has no introduction token. It needs Nomad 1.11.
	StrictIntroduction bool
	// HeartbeatGrace is roughly how long a silent client takes to go down. The default is 5 s.
	HeartbeatGrace time.Duration
}

// Cluster is one server and its clients. It is safe for concurrent use.
type Cluster struct {
	options Options
	sandbox *sandbox
	server  *agent
	api     *api.Client
	token   string

	serverCert, clientCert Certificate

	mu     sync.Mutex
	agents []*agent
	closed bool
}

// Start starts a server and waits until it leads. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	options.HeartbeatGrace = cmp.Or(options.HeartbeatGrace, 5*time.Second)
	sandbox, err := newSandbox()
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, sandbox: sandbox}
	if err := c.startServer(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start a Nomad server: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) startServer(ctx context.Context) (err error) {
	if c.server, err = c.newAgent(""); err != nil {
		return err
	}
	if err := c.server.configure(serverConfig(c.options), isolation(c.server, c.options.ACL)); err != nil {
		return err
	}
	if c.options.TLS {
		if err := c.makeCertificates(ctx); err != nil {
			return err
		}
		if err := c.server.useTLS(c.serverCert); err != nil {
			return err
		}
	}
	if err := c.server.start(); err != nil {
		return err
	}
	if c.api, err = api.NewClient(&api.Config{Address: c.Address(), TLSConfig: c.TLS()}); err != nil {
		return err
	}
	return c.server.await(ctx, func(ctx context.Context) error {
		if c.options.ACL && c.token == "" {
			token, _, err := c.api.ACLTokens().Bootstrap(new(api.WriteOptions).WithContext(ctx))
			if err != nil {
				return err
			}
			c.token = token.SecretID
			c.api.SetSecretID(c.token)
		}
		// A new leader makes its signing key in the background, and cannot sign identities until then.
		keys, _, err := c.api.Keyring().List(new(api.QueryOptions).WithContext(ctx))
		if err == nil && len(keys) == 0 {
			return errors.New("the keyring is empty")
		}
		return err
	})
}

func (c *Cluster) newAgent(awsHostname string) (*agent, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	a, err := newAgent(c.sandbox, awsHostname)
	if err == nil {
		c.agents = append(c.agents, a)
	}
	return a, err
}

// Address is the server's HTTP URL.
func (c *Cluster) Address() string { return c.server.address() }

// API is a client of the server, with the management token if there is one.
func (c *Cluster) API() *api.Client { return c.api }

// Binary is the Nomad program that the cluster runs.
func (c *Cluster) Binary() string { return c.sandbox.binary }

// Token is the management token, or "" without ACLs.
func (c *Cluster) Token() string { return c.token }

// NewToken returns the secret of a token that has exactly this ACL policy.
func (c *Cluster) NewToken(ctx context.Context, name, rules string) (string, error) {
	write := new(api.WriteOptions).WithContext(ctx)
	if _, err := c.api.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: rules}, write); err != nil {
		return "", fmt.Errorf("write the ACL policy %s: %w", name, err)
	}
	token, _, err := c.api.ACLTokens().Create(&api.ACLToken{Name: name, Type: "client", Policies: []string{name}}, write)
	if err != nil {
		return "", fmt.Errorf("create the token %s: %w", name, err)
	}
	return token.SecretID, nil
}

// Run runs a nomad command against the cluster, as an operator would, and returns its output.
func (c *Cluster) Run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.sandbox.binary, args...)
	cmd.Env = []string{"NOMAD_ADDR=" + c.Address(), "NOMAD_TOKEN=" + c.token, "HOME=" + c.sandbox.dir, "CHECKPOINT_DISABLE=1"}
	cmd.Env = append(cmd.Env, c.TLSEnv()...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("nomad %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// Submit registers the job in a job file.
func (c *Cluster) Submit(ctx context.Context, jobFile string) error {
	job, err := c.api.Jobs().ParseHCL(jobFile, false)
	if err == nil {
		_, _, err = c.api.Jobs().Register(job, new(api.WriteOptions).WithContext(ctx))
	}
	return err
}

// Close ends every agent and task, and removes their files. It can be repeated.
func (c *Cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	var errs []error
	for _, a := range slices.Backward(c.agents) {
		errs = append(errs, a.close())
	}
	if c.api != nil {
		c.api.Close()
	}
	return errors.Join(append(errs, c.sandbox.reaper.close(), os.RemoveAll(c.sandbox.dir))...)
}
