package nomadtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"
)

// Certificate is all that one party to mTLS needs, in PEM.
type Certificate struct{ CA, Cert, Key string }

// HasIntroductions reports whether the Nomad that FindBinary finds knows introduction tokens.
func HasIntroductions(ctx context.Context) (bool, error) { return AtLeast(ctx, "1.11") }

// AtLeast reports whether the Nomad that FindBinary finds is of this version or a later one.
func AtLeast(ctx context.Context, oldest string) (bool, error) {
	binary, err := FindBinary()
	if err != nil {
		return false, err
	}
	output, err := exec.CommandContext(ctx, binary, "version").Output()
	words := strings.Fields(string(output))
	if err != nil || len(words) < 2 {
		return false, errors.Join(fmt.Errorf("nomad version printed %q", output), err)
	}
	found, err := version.NewVersion(words[1])
	return err == nil && found.Core().GreaterThanOrEqual(version.Must(version.NewVersion(oldest))), err
}

// makeCertificates runs the commands that the manual gives.
func (c *Cluster) makeCertificates(ctx context.Context) error {
	for _, args := range []string{"tls ca create", "tls cert create -server", "tls cert create -client", "tls cert create -cli"} {
		cmd := exec.CommandContext(ctx, c.sandbox.binary, strings.Fields(args)...)
		cmd.Dir, cmd.Env = c.sandbox.dir, []string{"HOME=" + c.sandbox.dir}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("nomad %s: %w: %s", args, err, output)
		}
	}
	var err error
	read := func(path string) string {
		content, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr)
		return string(content)
	}
	for role, into := range map[string]*Certificate{"server": &c.serverCert, "client": &c.clientCert} {
		files := c.certificateFiles(role)
		*into = Certificate{CA: read(files.CACert), Cert: read(files.ClientCert), Key: read(files.ClientKey)}
	}
	return err
}

func (c *Cluster) certificateFiles(role string) *api.TLSConfig {
	stem := filepath.Join(c.sandbox.dir, "global-"+role+"-nomad")
	return &api.TLSConfig{CACert: filepath.Join(c.sandbox.dir, "nomad-agent-ca.pem"), ClientCert: stem + ".pem", ClientKey: stem + "-key.pem"}
}

// ClientCertificate is the one that clients share. It is the zero Certificate without TLS.
func (c *Cluster) ClientCertificate() Certificate { return c.clientCert }

// TLS names the files with which to call the API. It names none without TLS.
func (c *Cluster) TLS() *api.TLSConfig {
	if !c.options.TLS {
		return &api.TLSConfig{}
	}
	return c.certificateFiles("cli")
}

// TLSEnv is TLS as the variables that Nomad's tools read.
func (c *Cluster) TLSEnv() []string {
	if !c.options.TLS {
		return nil
	}
	files := c.TLS()
	return []string{"NOMAD_CACERT=" + files.CACert, "NOMAD_CLIENT_CERT=" + files.ClientCert, "NOMAD_CLIENT_KEY=" + files.ClientKey}
}

// RPCAddress is where the server listens for clients.
func (c *Cluster) RPCAddress() string { return fmt.Sprintf("127.0.0.1:%d", c.server.ports.rpc) }

// Log is the end of the server's output.
func (c *Cluster) Log() string { return c.server.log() }

// useTLS makes the agent demand a certificate of everyone.
func (a *agent) useTLS(certificate Certificate) error {
	a.tls = true
	a.args = append(a.args, "-config", a.path("tls.hcl"))
	return errors.Join(a.write("ca.pem", certificate.CA), a.write("cert.pem", certificate.Cert), a.write("key.pem", certificate.Key),
		a.write("tls.hcl", fmt.Sprintf(`
tls {
  http                   = true
  rpc                    = true
  ca_file                = %q
  cert_file              = %q
  key_file               = %q
  verify_server_hostname = true
  verify_https_client    = true
}
`, a.path("ca.pem"), a.path("cert.pem"), a.path("key.pem"))))
}
