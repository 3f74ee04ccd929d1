package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/plugins/target"
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// process is the plugin, started as the agent would start it.
type process struct {
	target.Target
	pid   int
	close func()
}

func (b *bench) launch(ctx context.Context, kind cloudKind, config keys, env ...string) (*process, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(b.pluginDir, kind.driver.Name))
	client := goplugin.NewClient(&goplugin.ClientConfig{
		Cmd: cmd, SkipHostEnv: true, HandshakeConfig: plugins.Handshake, AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		Plugins: map[string]goplugin.Plugin{sdk.PluginTypeTarget: &target.PluginTarget{}},
		Logger:  hclog.New(&hclog.LoggerOptions{Level: hclog.Off}),
	})
	cmd.Env = append(env, "PLUGIN_UNIX_SOCKET_DIR="+b.pluginDir)
	var dispensed any
	connection, err := client.Client()
	if err == nil {
		dispensed, err = connection.Dispense(sdk.PluginTypeTarget)
	}
	if err == nil {
		err = dispensed.(target.Target).SetConfig(config)
	}
	if err != nil {
		client.Kill()
		return nil, fmt.Errorf("cannot start the plugin: %w", err)
	}
	return &process{Target: dispensed.(target.Target), pid: cmd.Process.Pid, close: client.Kill}, nil
}

func (p *process) scale(policy keys, wanted int) error {
	return p.Scale(sdk.ScalingAction{Count: int64(wanted)}, policy)
}

// wantReady calls Status once.
func (p *process) wantReady(policy keys, wanted int) error {
	status, err := p.Status(policy)
	if err == nil && (!status.Ready || status.Count != int64(wanted)) {
		return fmt.Errorf("Status has ready %t and count %d, and should be ready with %d", status.Ready, status.Count, wanted)
	}
	return err
}

// cpu is the milliseconds that it has used, in user and kernel mode.
func (p *process) cpu() float64 {
	const millisecondsInTick = 10
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	fields := strings.Fields(string(stat))
	if len(fields) < 15 {
		return math.NaN()
	}
	return (number(fields[13]) + number(fields[14])) * millisecondsInTick
}

// resident is its memory now, and peak the most that it has had. Both are in MB of 2^20 bytes, as Nomad's are.
func (p *process) resident() float64 { return p.memory("VmRSS") }

func (p *process) peak() float64 { return p.memory("VmHWM") }

func (p *process) memory(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	return number(capture(field+`:\s*(\d+) kB`, status)) / 1024
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := capture(`model name\s*: (.*)`, info); model != "" {
		return model
	}
	return "an unknown CPU"
}

func capture(pattern string, text []byte) string {
	if match := regexp.MustCompile("(?m)^" + pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return math.NaN()
	}
	return value
}
