package harness

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"github.com/hashicorp/nomad-autoscaler/plugins"
	"github.com/hashicorp/nomad-autoscaler/plugins/target"
	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// Plugin is the binary with no agent, for those who play the agent themselves.
type Plugin struct {
	target.Target
	Process *os.Process
	client  *goplugin.Client
}

// StartPlugin starts and configures a driver as the agent would, with no environment but the command's own.
// A plugin that is killed leaves its socket in socketDir.
func StartPlugin(cmd *exec.Cmd, socketDir string, config map[string]string, log hclog.Logger) (*Plugin, error) {
	cmd.Env = append(cmd.Env, "PLUGIN_UNIX_SOCKET_DIR="+socketDir)
	client := goplugin.NewClient(&goplugin.ClientConfig{
		Cmd: cmd, SkipHostEnv: true, HandshakeConfig: plugins.Handshake, AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		Plugins: map[string]goplugin.Plugin{sdk.PluginTypeTarget: &target.PluginTarget{}}, Logger: log,
	})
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
	return &Plugin{Target: dispensed.(target.Target), Process: cmd.Process, client: client}, nil
}

// Exited reports whether the process has ended.
func (p *Plugin) Exited() bool { return p.client.Exited() }

// Close ends the process.
func (p *Plugin) Close() { p.client.Kill() }
