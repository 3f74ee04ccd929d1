// Package harness puts the real parts together, for the demo and the end-to-end tests: the Autoscaler agent, the
// plugin's binary, Nomad, and a cloud whose machines boot Nomad clients.
package harness

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"
	"go.yaml.in/yaml/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain/nomadtest"
)

// Guests plays the operating system of a cloud's machines: each that has power runs a Nomad client.
type Guests struct {
	nomad  *nomadtest.Cluster
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	running map[string]*guest
	faults  []error
}

type guest struct {
	booted chan struct{}
	client *nomadtest.Client // set once booted is closed, unless the boot failed
}

// NewGuests returns guests that join this cluster, and end with it.
func NewGuests(nomad *nomadtest.Cluster) *Guests {
	ctx, cancel := context.WithCancel(context.Background())
	return &Guests{nomad: nomad, ctx: ctx, cancel: cancel, running: map[string]*guest{}}
}

// PowerOn begins to boot a client from the machine's user data.
func (g *Guests) PowerOn(machine cloudtest.Machine) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running[machine.ID] != nil || g.ctx.Err() != nil {
		return
	}
	booting := &guest{booted: make(chan struct{})}
	g.running[machine.ID] = booting
	go func() {
		defer close(booting.booted)
		config, err := nomadConfig(machine)
		if err == nil {
			booting.client, err = g.nomad.StartClient(g.ctx, nomadtest.ClientOptions{Name: machine.Hostname, HCL: config})
		}
		g.record(machine, err)
	}()
}

// PowerOff kills the machine's client. It is a fault if Nomad still has work running there.
func (g *Guests) PowerOff(machine cloudtest.Machine) {
	g.mu.Lock()
	ending := g.running[machine.ID]
	delete(g.running, machine.ID)
	g.mu.Unlock()
	if ending == nil {
		return
	}
	if <-ending.booted; ending.client == nil {
		return
	}
	allocations, _, err := g.nomad.API().Nodes().Allocations(ending.client.ID, new(api.QueryOptions).WithContext(g.ctx))
	for _, allocation := range allocations {
		if !allocation.ClientTerminalStatus() {
			err = errors.Join(err, fmt.Errorf("%s was cut short while %s", allocation.Name, allocation.ClientStatus))
		}
	}
	g.record(machine, errors.Join(err, ending.client.Kill()))
}

func (g *Guests) record(machine cloudtest.Machine, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil && g.ctx.Err() == nil {
		g.faults = append(g.faults, fmt.Errorf("%s: %w", machine.Name, err))
	}
}

// Err reports each machine that could not boot, and each allocation that lost its power.
func (g *Guests) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return errors.Join(g.faults...)
}

// Close ends the boots in progress, and the recording of faults.
func (g *Guests) Close() { g.cancel() }

// nomadConfig does what cloud-init would with the examples' user data, and returns the file that Nomad reads.
func nomadConfig(machine cloudtest.Machine) (string, error) {
	const placeholder = "@INSTANCE_ID@"
	data := machine.UserData
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		if data, err = io.ReadAll(unzipped); err != nil {
			return "", err
		}
	}
	if !bytes.HasPrefix(data, []byte("#cloud-config\n")) {
		return "", errors.New("the user data is not cloud-config")
	}
	var config struct {
		Files    []struct{ Path, Content string } `yaml:"write_files"`
		Commands []string                         `yaml:"runcmd"`
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		return "", err
	}
	fillsInID := slices.ContainsFunc(config.Commands, func(command string) bool { return strings.Contains(command, placeholder) })
	for _, file := range config.Files {
		if !strings.HasPrefix(file.Path, "/etc/nomad.d/") {
			continue
		}
		if fillsInID {
			return strings.ReplaceAll(file.Content, placeholder, machine.ID), nil
		}
		return file.Content, nil
	}
	return "", errors.New("the user data writes nothing in /etc/nomad.d")
}
