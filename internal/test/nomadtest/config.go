package nomadtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/printer"
)

// isolation keeps an agent from calling Consul, an update check or anything else beyond loopback.
func isolation(a *agent, acl bool) string {
	return fmt.Sprintf(`
data_dir             = %q
bind_addr            = "127.0.0.1"
disable_update_check = true
ports {
  http = %[2]d
  rpc  = %[3]d
  serf = %[4]d
}
advertise {
  http = "127.0.0.1:%[2]d"
  rpc  = "127.0.0.1:%[3]d"
  serf = "127.0.0.1:%[4]d"
}
consul {
  address          = %[5]q
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
acl {
  enabled = %[6]t
}
`, a.path("data"), a.ports.http, a.ports.rpc, a.ports.serf, a.stub.Listener.Addr(), acl)
}

func serverConfig(options Options) string {
	var introduction string
	if options.StrictIntroduction {
		introduction = `client_introduction { enforcement = "strict" }`
	}
	return fmt.Sprintf(`
name = "server"
server {
  enabled           = true
  bootstrap_expect  = 1
  min_heartbeat_ttl = "1s"
  heartbeat_grace   = %q
  %s
}
`, options.HeartbeatGrace, introduction)
}

func clientDefaults(nodeID string) string {
	return fmt.Sprintf(`
name = "client-%.8s"
client {
  cpu_total_compute = 1000
  memory_total_mb   = 1024
}
`, nodeID)
}

// clientConfig may hold empty values, because they do not override those of earlier files.
func clientConfig(a, server *agent, options ClientOptions) string {
	denied := "env_gce,env_azure,env_digitalocean,consul,vault"
	if options.AWSHostname == "" {
		denied = "env_aws," + denied
	}
	var meta, volumes strings.Builder
	for _, key := range slices.Sorted(maps.Keys(options.Meta)) {
		fmt.Fprintf(&meta, "%q = %q\n", key, options.Meta[key])
	}
	for _, v := range options.HostVolumes {
		fmt.Fprintf(&volumes, "host_volume %q {\npath = %q\nread_only = %t\n}\n", v.Name, a.volumePath(v), v.ReadOnly)
	}
	return fmt.Sprintf(`
name       = %q
datacenter = %q
client {
  enabled                 = true
  servers                 = ["127.0.0.1:%d"]
  network_interface       = "lo"
  node_class              = %q
  node_pool               = %q
  cpu_total_compute       = %d
  memory_total_mb         = %d
  gc_disk_usage_threshold = 99
  options {
    "fingerprint.denylist" = %q
    "driver.allowlist"     = "raw_exec"
  }
  meta {
    %s
  }
  %s
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
`, options.Name, options.Datacenter, server.ports.rpc, options.Class, options.NodePool,
		options.CPU, options.MemoryMB, denied, &meta, &volumes)
}

// nodeDescription drops all of an agent configuration but what describes the node. Overriding the rest would not
// do, because Nomad merges lists of servers and named blocks instead of replacing them.
func nodeDescription(config string) (string, error) {
	file, err := parser.Parse([]byte(config))
	if err != nil {
		return "", fmt.Errorf("the client's HCL: %w", err)
	}
	top, ok := file.Node.(*ast.ObjectList)
	if !ok {
		return "", nil
	}
	keepOnly(top, "name", "datacenter", "client", "leave_on_terminate")
	top.Items = slices.DeleteFunc(top.Items, func(item *ast.ObjectItem) bool {
		if keyOf(item) != "client" {
			return false
		}
		block, ok := item.Val.(*ast.ObjectType)
		if !ok || len(item.Keys) != 1 {
			return true
		}
		keepOnly(block.List, "node_class", "node_pool", "meta", "reserved", "cpu_total_compute", "memory_total_mb",
			"node_max_allocs", "max_kill_timeout", "min_dynamic_port", "max_dynamic_port", "drain_on_shutdown")
		return false
	})
	var kept strings.Builder
	err = printer.Fprint(&kept, top)
	return kept.String(), err
}

func keepOnly(list *ast.ObjectList, keys ...string) {
	list.Items = slices.DeleteFunc(list.Items, func(item *ast.ObjectItem) bool { return !slices.Contains(keys, keyOf(item)) })
}

func keyOf(item *ast.ObjectItem) string {
	if len(item.Keys) == 0 {
		return ""
	}
	return strings.Trim(item.Keys[0].Token.Text, `"`)
}
