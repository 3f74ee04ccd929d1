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

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
)

// process is the plugin, started as the agent would start it.
type process struct{ *harness.Plugin }

func (b *bench) launch(ctx context.Context, kind cloudKind, config keys, env ...string) (*process, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(b.pluginDir, kind.driver.Name))
	cmd.Env = append(env, "TMPDIR="+b.pluginDir)
	plugin, err := harness.StartPlugin(cmd, b.pluginDir, config, hclog.New(&hclog.LoggerOptions{Level: hclog.Off}))
	if err != nil {
		return nil, err
	}
	return &process{plugin}, nil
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
	// The process's own stat counts in ticks of 10 ms, which is too coarse. Go keeps its threads.
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
	var nanoseconds float64
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread)
		nanoseconds += number(capture(`(\d+)`, stat))
	}
	if nanoseconds == 0 {
		return math.NaN()
	}
	return nanoseconds / 1e6
}

// resident is its memory now, and peak the most that it has had. Both are in MB of 2^20 bytes, as Nomad's are.
func (p *process) resident() float64 { return p.memory("VmRSS") }

func (p *process) peak() float64 { return p.memory("VmHWM") }

func (p *process) memory(field string) float64 { return memoryOf(p.Process, field) }

func memoryOf(p *os.Process, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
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
