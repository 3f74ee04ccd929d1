package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The files of a log's folder. The current ones are replaced at each look. A sealed one, such as
// allocations-20260131T120000Z.csv, never changes, and has only rows that ended by the time in its name.
const (
	allocationsFile = "allocations.csv"
	serversFile     = "servers.csv"
	stateFile       = "state.json"
	sealedAt        = "20060102T150405Z"

	// committed holds the files of a look until each has been moved into place. Meanwhile they are the ones that count.
	committed = ".committed"

	formatVersion = 1

	startAfresh = "restore it, or move the folder away to begin a new log"
)

// state is what a log holds beside its rows.
type state struct {
	Version int    `json:"version"`
	Pool    string `json:"pool"`
	Watched []Span `json:"watched"`
	// Position is how far Nomad's allocations have been read. Each one up to there has its row.
	Position drain.Position         `json:"position"`
	Servers  map[string]knownServer `json:"servers"`
}

func sealedName(current string, at time.Time) string {
	return strings.TrimSuffix(current, ".csv") + "-" + at.UTC().Format(sealedAt) + ".csv"
}

// sealedTime returns the time in the name of a sealed file of this kind.
func sealedTime(current, name string) (at time.Time, is bool) {
	at, err := time.Parse(strings.TrimSuffix(current, ".csv")+"-"+sealedAt+".csv", name)
	return at, err == nil
}

// folder is a log's folder.
type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

// open prefers a committed file. Files only ever move from there into place, so in this order none is missed.
func (f folder) open(name string) (*os.File, error) {
	file, err := os.Open(f.path(committed, name))
	if errors.Is(err, fs.ErrNotExist) {
		return os.Open(f.path(name))
	}
	return file, err
}

// sealed returns the names of the sealed files of one kind, the oldest first.
func (f folder) sealed(current string) (names []string, err error) {
	for _, dir := range []string{f.path(committed), string(f)} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if _, is := sealedTime(current, entry.Name()); is {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// state returns one of version 0 if there is none.
func (f folder) state() (s state, err error) {
	file, err := f.open(stateFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err != nil {
		return s, err
	}
	defer file.Close()
	if err := json.NewDecoder(file).Decode(&s); err != nil {
		return s, fmt.Errorf("%s: %w; %s", file.Name(), err, startAfresh)
	}
	if s.Version > formatVersion {
		return s, fmt.Errorf("%s: a later release wrote it, in format %d; use that release, or another folder", file.Name(), s.Version)
	}
	return s, nil
}

// scanKind reads the sealed files of one kind, and then the current one.
func (f folder) scanKind(current string, since time.Time, v Visitor) error {
	names, file, err := f.snapshot(current)
	if err != nil {
		return err
	}
	if file != nil {
		defer file.Close()
	}
	for _, name := range names {
		if at, _ := sealedTime(current, name); at.Before(since) {
			continue
		}
		sealed, err := f.open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(readFile(sealed, v), sealed.Close()); err != nil {
			return err
		}
	}
	if file == nil {
		return nil
	}
	return readFile(file, v)
}

// snapshot opens the current file, if there is one, with the sealed files that go with it. It lists those twice. Otherwise:
// we list them, the writer seals rows of the current file, we open that, and the rows are in none of ours.
func (f folder) snapshot(current string) (sealed []string, file *os.File, err error) {
	for range 10 {
		if sealed, err = f.sealed(current); err != nil {
			return nil, nil, err
		}
		if file, err = f.open(current); errors.Is(err, fs.ErrNotExist) {
			return sealed, nil, nil
		} else if err != nil {
			return nil, nil, err
		}
		again, err := f.sealed(current)
		if err == nil && slices.Equal(again, sealed) {
			return sealed, file, nil
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, fmt.Errorf("%s: its files keep changing; try again", f)
}

// checkWhole wants both current files, each with its header at least. Without the allocations, every server would seem idle.
func (f folder) checkWhole() error {
	for _, name := range []string{serversFile, allocationsFile} {
		file, err := f.open(name)
		if err == nil {
			_, err = file.Read(make([]byte, 1))
			err = errors.Join(err, file.Close())
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is missing or empty; %s", f.path(name), startAfresh)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f folder) scan(since time.Time, v Visitor) error {
	s, err := f.state()
	if err == nil && s.Version > 0 {
		err = f.checkWhole()
	}
	if err == nil && s.Version > 0 {
		err = v.Watch(Watch{Pool: s.Pool, Spans: s.Watched})
	}
	if err == nil {
		err = f.scanKind(serversFile, since, v)
	}
	if err == nil {
		err = f.scanKind(allocationsFile, since, v)
	}
	return err
}

func (f folder) isLog() (bool, error) {
	for _, name := range []string{stateFile, allocationsFile, serversFile} {
		file, err := f.open(name)
		if err == nil {
			return true, file.Close()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	return false, nil
}

// ErrNoLog means that a folder holds no log.
var ErrNoLog = errors.New("it holds no usage log")

// logsIn returns the folder itself and those right below it, where they are logs.
func logsIn(path string) (logs []folder, err error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	candidates := []folder{folder(path)}
	for _, entry := range entries {
		// lost+found is at the top of a volume, and only root may look into it.
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "lost+found" {
			candidates = append(candidates, folder(filepath.Join(path, entry.Name())))
		}
	}
	for _, f := range candidates {
		is, err := f.isLog()
		if err != nil {
			return nil, err
		}
		if is {
			logs = append(logs, f)
		}
	}
	// A team that has tried the command first has the same servers in both kinds of log.
	if len(logs) > 1 {
		logs = slices.DeleteFunc(logs, func(f folder) bool { return f == folder(Location{Dir: path}.Folder()) })
	}
	return logs, nil
}

func scanFolders(path string, since time.Time, v Visitor) error {
	logs, err := logsIn(path)
	if err != nil {
		return err
	}
	if len(logs) == 0 {
		return fmt.Errorf("%s: %w; name the folder that usage_log names, or that log-usage wrote in", path, ErrNoLog)
	}
	for _, f := range logs {
		if err := f.scan(since, v); err != nil {
			return err
		}
	}
	return nil
}
