package openstack

import (
	"crypto/tls"
	"crypto/x509"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const maxPEMBytes = 4 << 20

// insecure does not pass over an unclear word, which would let a later source turn the checks off.
func (all sources) insecure(problems *setting.Problems) bool {
	for _, s := range all {
		if unclear := s.unclearTLS; unclear.text != "" {
			problems.Errorf(unclear.key, unclear.text, "write true or false, in clouds.yaml or in %s", variable(unclear.key))
			return false
		}
		if s.insecure != nil {
			return *s.insecure
		}
	}
	return false
}

func (all sources) tlsConfig(problems *setting.Problems) *tls.Config {
	caFile := first(all, func(s source) string { return s.caFile })
	certFile := first(all, func(s source) string { return s.certFile })
	keyFile := first(all, func(s source) string { return s.keyFile })
	insecure := all.insecure(problems)
	if caFile == "" && certFile == "" && keyFile == "" && !insecure {
		return nil
	}
	read := func(key, path string) []byte {
		if strings.Contains(path, "-----BEGIN") {
			problems.Errorf(key, "(hidden)", "it holds PEM text; save that in a file, and give the file's path")
			return nil
		}
		text, err := readText(path, maxPEMBytes)
		if err != nil {
			problems.Errorf(key, path, "%v; give the path of a PEM file that the agent can read", err)
		}
		return text
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: insecure}
	if caFile != "" {
		config.RootCAs = x509.NewCertPool()
		if pem := read("cacert_file", caFile); pem != nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			problems.Errorf("cacert_file", caFile, "it holds no certificate; give a file in PEM format")
		}
	}
	if certFile == "" {
		if keyFile != "" {
			problems.Errorf("cert_file", "", "it is required with key_file; set it, or OS_CERT")
		}
		return config
	}
	certPEM := read("cert_file", certFile)
	keyPEM := certPEM
	if keyFile != "" {
		keyPEM = read("key_file", keyFile)
	}
	if certPEM != nil && keyPEM != nil {
		pair, err := tls.X509KeyPair(certPEM, keyPEM)
		if err != nil {
			problems.Errorf("cert_file", certFile, "%v; give a PEM certificate here and its unencrypted key in key_file", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
