package nomadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/google/uuid"
	"github.com/hashicorp/nomad/api"
)

// ClientOptions describes a client. What is set here wins over HCL.
type ClientOptions struct {
	// Name tells clients apart: all have this machine's unique.hostname and the address 127.0.0.1.
	Name                        string
	Datacenter, Class, NodePool string
	Meta                        map[string]string
	// CPU is in MHz. The defaults are 1000 and 1024.
	CPU, MemoryMB int
	HostVolumes   []HostVolume
	// AWSHostname becomes the attribute unique.platform.aws.hostname, as on OpenStack.
	AWSHostname string
	// HCL is more agent configuration, such as that in a server's user data. Only what describes the node is
	// kept: name, datacenter, what DrainOnShutdown sets, and the client block's class, pool, meta, resources and limits.
	HCL string
	// Certificate is used only in a cluster with TLS. The default is the cluster's ClientCertificate.
	Certificate *Certificate
	IntroToken  string
}

// DrainOnShutdown is the HCL of a client that drains itself on Client.ShutDown.
const DrainOnShutdown = `
leave_on_terminate = true
client {
  drain_on_shutdown {
    deadline = "1m"
  }
}
`

// HostVolume is an empty directory that a client offers.
type HostVolume struct {
	Name     string
	ReadOnly bool
}

// Client is a running Nomad client, which offers raw_exec.
type Client struct {
	// ID is its node's.
	ID      string
	agent   *agent
	cluster *Cluster
}

// StartClient starts a client and waits until its node is ready. The context bounds only the start.
func (c *Cluster) StartClient(ctx context.Context, options ClientOptions) (*Client, error) {
	extra, err := nodeDescription(options.HCL)
	if err != nil {
		return nil, err
	}
	a, err := c.newAgent(options.AWSHostname)
	if err != nil {
		return nil, err
	}
	client := &Client{ID: uuid.NewString(), agent: a, cluster: c}
	err = a.write("data/client/client-id", client.ID)
	for _, volume := range options.HostVolumes {
		err = errors.Join(err, a.sandbox.mkdir(a.volumePath(volume)))
	}
	if c.options.TLS {
		err = errors.Join(err, a.useTLS(*cmp.Or(options.Certificate, &c.clientCert)))
	}
	if options.IntroToken != "" {
		err = errors.Join(err, a.write("data/client/intro_token.jwt", options.IntroToken))
	}
	if err == nil {
		err = a.configure(clientDefaults(client.ID), extra, clientConfig(a, c.server, options), isolation(a, c.options.ACL))
	}
	if err == nil {
		err = client.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the Nomad client %q: %w", options.Name, err), a.close())
	}
	return client, nil
}

// Address is the client's own HTTP URL.
func (c *Client) Address() string { return c.agent.address() }

// Kill is a power cut: the agent, its executors and its tasks end at once. It can be repeated.
func (c *Client) Kill() error { return c.agent.kill() }

// ShutDown is a clean shutdown of its machine: the agent gets SIGTERM, and once it has exited the tasks that are left
// are killed. If the context ends first, it is Kill.
func (c *Client) ShutDown(ctx context.Context) error { return c.agent.shutDown(ctx) }

// Restart kills the client if it is running, starts it as the same node, and waits until that is ready.
func (c *Client) Restart(ctx context.Context) error {
	if err := c.agent.kill(); err != nil {
		return err
	}
	if err := c.agent.start(); err != nil {
		return err
	}
	return c.agent.await(ctx, func(ctx context.Context) error {
		query := new(api.QueryOptions).WithContext(ctx)
		node, _, err := c.cluster.api.Nodes().Info(c.ID, query)
		if err != nil {
			return err
		}
		if node.Status != api.NodeStatusReady {
			return fmt.Errorf("the node is %s", node.Status)
		}
		// The status may date from before a restart, so the client itself has to answer too.
		_, err = c.cluster.api.Nodes().Meta().Read(c.ID, query)
		return err
	})
}

// Freeze suspends the agent with its connections open. Its tasks run on.
func (c *Client) Freeze() error { return c.agent.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (c *Client) Thaw() error { return c.agent.signal(syscall.SIGCONT) }

// Log is the end of the agent's output.
func (c *Client) Log() string { return c.agent.log() }
