package nomadtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type process struct{ id, parent, group int }

// killTree ends a process and all that descend from it, and waits until they are gone.
// It suspends each first, so that none forks or is orphaned unseen.
func killTree(root int) error {
	tree := map[int]bool{root: true}
	_ = syscall.Kill(root, syscall.SIGSTOP)
	var err error
	for size := 0; size != len(tree) && err == nil; {
		size = len(tree)
		var all []process
		all, err = processes()
		for _, p := range all {
			if !tree[p.id] && (tree[p.parent] || tree[p.group]) {
				tree[p.id] = true
				_ = syscall.Kill(p.id, syscall.SIGSTOP)
			}
		}
	}
	for id := range tree {
		_ = syscall.Kill(id, syscall.SIGKILL)
	}
	for deadline := time.Now().Add(30 * time.Second); err == nil; time.Sleep(10 * time.Millisecond) {
		var all []process
		if all, err = processes(); !slices.ContainsFunc(all, func(p process) bool { return tree[p.id] }) {
			break
		}
		if time.Now().After(deadline) {
			err = fmt.Errorf("process %d or one of its descendants survived being killed", root)
		}
	}
	return err
}

// processes lists those that have not exited.
func processes() ([]process, error) {
	table, err := processTable()
	var all []process
	for line := range strings.Lines(table) {
		var p process
		var state string
		if _, err := fmt.Sscan(line, &p.id, &state, &p.parent, &p.group); err == nil && state[0] != 'Z' {
			all = append(all, p)
		}
	}
	return all, err
}

// processTable has a line for each process, which starts with its ID, state, parent and group.
func processTable() (string, error) {
	if runtime.GOOS != "linux" {
		table, err := exec.Command("ps", "-A", "-o", "pid=", "-o", "state=", "-o", "ppid=", "-o", "pgid=").Output()
		return string(table), err
	}
	// Small Linux images have no ps.
	dirs, err := filepath.Glob("/proc/[0-9]*")
	var table strings.Builder
	for _, dir := range dirs {
		if stat, err := os.ReadFile(dir + "/stat"); err == nil {
			afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
			fmt.Fprintf(&table, "%s %s\n", filepath.Base(dir), bytes.TrimSpace(afterName))
		}
	}
	return table.String(), err
}
