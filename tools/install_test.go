// Package tools holds the scripts and modules that build and check the project, and their tests.
package tools

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

// pathWithoutMicromamba returns a directory that holds only what the script may count on.
func pathWithoutMicromamba(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range strings.Fields("bash go curl unzip mktemp rm awk cut mkdir install sha256sum shasum") {
		path, err := exec.LookPath(name)
		switch {
		case err == nil:
			if err := os.Symlink(path, filepath.Join(dir, name)); err != nil {
				t.Fatal(err)
			}
		case strings.HasPrefix(name, "sha"): // either will do
		case os.Getenv("CI") != "":
			t.Fatal(err)
		default:
			t.Skip(err)
		}
	}
	return dir
}

func TestInstallFromRelease(t *testing.T) {
	const program = "#!/bin/sh\necho Nomad v9.9.9\n"
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	if err := writer.AddFS(fstest.MapFS{"nomad": {Data: []byte(program)}, "LICENSE.txt": {}}); err != nil {
		t.Fatal(err)
	}
	writer.Close()
	name := fmt.Sprintf("nomad_9.9.9_%s_%s.zip", runtime.GOOS, runtime.GOARCH)
	sum := sha256.Sum256(archive.Bytes())
	other := fmt.Sprintf("%x  nomad_9.9.9_plan9_386.zip\n", sha256.Sum256(nil))

	for _, test := range []struct{ name, sums, refusal string }{
		{"right checksum", other + fmt.Sprintf("%x  %s\n", sum, name), ""},
		{"wrong checksum", fmt.Sprintf("%x  %s\n", sha256.Sum256(nil), name), "has the checksum"},
		{"unlisted archive", other, "says nothing of it"},
		{"no checksums", "", "cannot download"},
	} {
		t.Run(test.name, func(t *testing.T) {
			site := fstest.MapFS{"9.9.9/" + name: {Data: archive.Bytes()}}
			if test.sums != "" {
				site["9.9.9/nomad_9.9.9_SHA256SUMS"] = &fstest.MapFile{Data: []byte(test.sums)}
			}
			server := httptest.NewServer(http.FileServerFS(site))
			defer server.Close()

			dir := t.TempDir()
			install := exec.Command("./install", "nomad", "9.9.9", dir)
			install.Env = append(os.Environ(), "PATH="+pathWithoutMicromamba(t), "NOMAD_RELEASES="+server.URL, "no_proxy=127.0.0.1")
			output, err := install.CombinedOutput()
			version, runErr := exec.Command(filepath.Join(dir, "bin", "nomad")).Output()
			if test.refusal == "" {
				if err != nil || string(version) != "Nomad v9.9.9\n" {
					t.Fatalf("install: %v\n%s\nthe program printed %q: %v", err, output, version, runErr)
				}
			} else if err == nil || !strings.Contains(string(output), test.refusal) || runErr == nil {
				t.Fatalf("want the refusal %q and nothing installed; got %v, installed %t:\n%s", test.refusal, err, runErr == nil, output)
			}
		})
	}
}
