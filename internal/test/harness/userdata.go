package harness

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"go.yaml.in/yaml/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// NodeEnv returns the variables from which the examples' templates take the nodes' certificate.
// With nil they are stand-ins, for a cluster without TLS.
func NodeEnv(certificate *nomadtest.Certificate) []string {
	if certificate == nil || *certificate == (nomadtest.Certificate{}) {
		certificate = &nomadtest.Certificate{CA: "stand-in-ca", Cert: "stand-in-cert", Key: "stand-in-key"}
	}
	return []string{"NODE_TLS_CA=" + certificate.CA, "NODE_TLS_CERT=" + certificate.Cert, "NODE_TLS_KEY=" + certificate.Key}
}

// clientOf does what cloud-init would with the examples' user data, and returns the client that Nomad would then be.
// Its certificate and its token come from there alone.
func clientOf(machine cloudtest.Machine) (nomadtest.ClientOptions, error) {
	files, err := writtenFiles(machine)
	if err != nil {
		return nomadtest.ClientOptions{}, err
	}
	var text string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Dir(name) == "/etc/nomad.d" {
			text += files[name] + "\n"
		}
	}
	if text == "" {
		return nomadtest.ClientOptions{}, errors.New("the user data writes nothing in /etc/nomad.d")
	}
	var config struct {
		Name    string `hcl:"name"`
		DataDir string `hcl:"data_dir"`
		TLS     struct {
			CA   string `hcl:"ca_file"`
			Cert string `hcl:"cert_file"`
			Key  string `hcl:"key_file"`
		} `hcl:"tls"`
	}
	err = hcl.Decode(&config, text)
	return nomadtest.ClientOptions{
		Name: cmp.Or(config.Name, machine.Hostname), HCL: text, IntroToken: files[config.DataDir+"/client/intro_token.jwt"],
		Certificate: &nomadtest.Certificate{CA: files[config.TLS.CA], Cert: files[config.TLS.Cert], Key: files[config.TLS.Key]},
	}, err
}

// writtenFiles returns the content of each file by its path.
func writtenFiles(machine cloudtest.Machine) (map[string]string, error) {
	const placeholder = "@INSTANCE_ID@"
	data := machine.UserData
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		if data, err = io.ReadAll(unzipped); err != nil {
			return nil, err
		}
	}
	if !bytes.HasPrefix(data, []byte("#cloud-config\n")) {
		return nil, errors.New("the user data is not cloud-config")
	}
	var config struct {
		Files    []struct{ Path, Content string } `yaml:"write_files"`
		Commands []string                         `yaml:"runcmd"`
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		return nil, err
	}
	fillsInID := slices.ContainsFunc(config.Commands, func(command string) bool { return strings.Contains(command, placeholder) })
	files := map[string]string{}
	for _, file := range config.Files {
		if fillsInID {
			file.Content = strings.ReplaceAll(file.Content, placeholder, machine.ID)
		}
		files[file.Path] = file.Content
	}
	return files, nil
}
