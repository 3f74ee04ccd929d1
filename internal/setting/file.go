package setting

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ReadFile reads a regular file of bounded size, inside dir, the agent's template_dir, unless that is empty.
// Its errors leave out the path, which a template may have built from a secret.
func ReadFile(dir, path string, limit int) ([]byte, error) {
	stat, open := os.Stat, os.OpenFile
	if dir != "" {
		root, err := os.OpenRoot(dir + string(filepath.Separator)) // the separator keeps a FIFO from being opened
		if err != nil {
			return nil, fmt.Errorf("template_dir %q cannot be opened (%s); name a directory that the agent can read", dir, cause(err))
		}
		defer root.Close()
		stat, open, path = root.Stat, root.OpenFile, relativeTo(dir, path)
	}
	info, err := stat(path)
	if err != nil {
		return nil, unreadable(err, dir, path)
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is a directory, a pipe or a device; name a regular file")
	}
	// Without O_NONBLOCK, a FIFO that has just taken the file's place would block for ever.
	file, err := open(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err, dir, path)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err != nil {
		return nil, unreadable(err, dir, path)
	}
	if len(content) > limit {
		return nil, fmt.Errorf("it is larger than %d KiB; shorten it", limit>>10)
	}
	return content, nil
}

// relativeTo rewrites an absolute path below dir, since a Root takes only relative ones.
func relativeTo(dir, path string) string {
	if !filepath.IsAbs(path) {
		return path
	}
	absolute, _ := filepath.Abs(dir)
	resolved, _ := filepath.EvalSymlinks(absolute)
	for _, base := range []string{absolute, resolved} {
		if relative, err := filepath.Rel(base, path); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return path
}

func unreadable(err error, dir, path string) error {
	var errno syscall.Errno
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir != "":
		return fmt.Errorf("there is no such file in template_dir %q; fix the path", dir)
	case errors.Is(err, fs.ErrNotExist) && !filepath.IsAbs(path):
		here, _ := os.Getwd()
		return fmt.Errorf("there is no such file in the working directory, %q; write an absolute path, or set template_dir", here)
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no such file; fix the path")
	case dir != "" && !errors.As(err, &errno): // os does not export its error for a path that escapes
		return fmt.Errorf("it is outside template_dir %q, or behind a link that is absolute or leads out; move it inside", dir)
	}
	return fmt.Errorf("it cannot be read (%s); name a file that the agent's user can read", cause(err))
}

func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}
