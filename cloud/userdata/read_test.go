package userdata

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestTemplateDirConfinesTheTemplateAndItsFiles(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "templates")
	if err := errors.Join(
		os.Mkdir(dir, 0o700),
		os.Symlink("templates", filepath.Join(top, "alias")),
		os.Symlink("inside", filepath.Join(dir, "link-in")),
		os.Symlink("../outside", filepath.Join(dir, "link-out")),
		os.Symlink(top, filepath.Join(dir, "up")),
	); err != nil {
		t.Fatal(err)
	}
	inside, outside := write(t, filepath.Join(dir, "inside"), "fine"), write(t, filepath.Join(top, "outside"), secret)
	for path, allowed := range map[string]bool{
		"inside": true, "./inside": true, inside: true, "link-in": true,
		outside: false, "../outside": false, dir + "/../outside": false, "link-out": false, "up/outside": false,
	} {
		write(t, filepath.Join(dir, "includer"), `{{file "`+path+`"}}`)
		for _, source := range []Source{{Dir: dir, Path: path}, {Dir: dir, Path: "includer"}} {
			if got, err := renderOnce(source); !allowed {
				wantRefusal(t, err, "outside template_dir")
			} else if got != "fine" {
				t.Errorf("%s through %s gave %q, %v", path, source.Path, got, err)
			}
		}
	}
	if got, err := renderOnce(Source{Dir: filepath.Join(top, "alias"), Path: filepath.Join(top, "alias", "inside")}); got != "fine" {
		t.Errorf("a linked template_dir gave %q, %v", got, err)
	}
	if got, err := renderOnce(Source{Path: outside}); got != secret {
		t.Errorf("without template_dir: %q, %v", got, err)
	}
}

func TestOnlyRegularFilesOfBoundedSizeAreRead(t *testing.T) {
	dir := t.TempDir()
	fifo := filepath.Join(dir, "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	huge := write(t, filepath.Join(dir, "huge"), strings.Repeat("x", maxValueBytes+1))
	for path, fix := range map[string]string{fifo: "regular file", os.DevNull: "regular file", dir: "regular file", huge: "larger than"} {
		_, err := renderOnce(Source{Path: path})
		wantRefusal(t, err, fix)
		_, err = renderOnce(Source{Path: write(t, filepath.Join(dir, "includer"), `{{file "`+path+`"}}`)})
		wantRefusal(t, err, fix)
	}
	_, err := renderOnce(Source{Dir: fifo, Path: "t"})
	wantRefusal(t, err, "cannot be opened")
}
