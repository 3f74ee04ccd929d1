package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

const releasedSource = "package cloud\n"

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

func TestUnpackRelease(t *testing.T) {
	script, err := filepath.Abs("unpack-release")
	if err != nil {
		t.Fatal(err)
	}
	whole := t.TempDir()
	if err := os.CopyFS(whole, fstest.MapFS{"cloud/cloud.go": {Data: []byte(releasedSource)}}); err != nil {
		t.Fatal(err)
	}
	git(t, whole, "init")
	git(t, whole, "add", ".")
	git(t, whole, "commit", "-m", "Release")
	release := git(t, whole, "rev-parse", "HEAD")
	git(t, whole, "rm", "cloud/cloud.go")
	git(t, whole, "commit", "-m", "Move on")
	shallow := t.TempDir()
	git(t, shallow, "clone", "--depth", "1", "file://"+whole, ".")

	for _, test := range []struct{ name, clone, commit, refusal string }{
		{"whole clone", whole, release, ""},
		{"shallow clone", shallow, release, "git fetch --unshallow"},
		{"unknown commit", whole, strings.Repeat("1", len(release)), "history lacks the release"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "release")
			unpack := exec.Command(script, test.commit, dir)
			unpack.Dir = test.clone
			output, err := unpack.CombinedOutput()
			source, _ := os.ReadFile(filepath.Join(dir, "cloud/cloud.go"))
			if test.refusal == "" {
				if err != nil || string(source) != releasedSource {
					t.Errorf("unpacked %q: %v\n%s", source, err, output)
				}
			} else if err == nil || !strings.Contains(string(output), test.refusal) || source != nil {
				t.Errorf("want the refusal %q and no files; got %v:\n%s", test.refusal, err, output)
			}
		})
	}
}
