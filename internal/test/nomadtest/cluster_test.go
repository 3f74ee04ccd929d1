package nomadtest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestHCLKeepsOnlyTheNodesDescription(t *testing.T) {
	kept, err := nodeDescription(`
datacenter = "kept-1"
bind_addr = "dropped"
consul { address = "dropped" }
client "server_join" { retry_join = ["dropped"] }
client {
  servers = ["dropped"] # dropped
  server_join { retry_join = ["dropped"] }
  options { "fingerprint.denylist" = "dropped" }
  node_class = "kept-2"
  meta { "a.b" = "kept-3" }
}`)
	if err != nil || strings.Contains(kept, "dropped") || strings.Count(kept, "kept-") != 3 {
		t.Errorf("got %v and:\n%s", err, kept)
	}
	if _, err := nodeDescription("client {"); err == nil {
		t.Error("broken HCL was accepted")
	}
}

func TestClientLifecycle(t *testing.T) {
	t.Parallel()
	c := New(t, Options{ACL: true})
	client := c.NewClient(t, ClientOptions{
		Name: "one", Class: "class", NodePool: "pool", CPU: 1234, Meta: map[string]string{"a.b": "option"},
		AWSHostname: "one.novalocal", HostVolumes: []HostVolume{{Name: "data", ReadOnly: true}},
		HCL: "name = \"other\"\ndatacenter = \"hcl\"\nclient {\nmeta {\n\"c.d\" = \"hcl\"\n}\n}",
	})
	read := func() *api.Node {
		node, _, err := c.API().Nodes().Info(client.ID, nil)
		if err != nil {
			t.Fatal(err)
		}
		return node
	}
	n := read()
	got := fmt.Sprintln(n.Name, n.Datacenter, n.NodeClass, n.NodePool, n.NodeResources.Cpu.CpuShares, n.Meta["a.b"], n.Meta["c.d"],
		n.Attributes["unique.platform.aws.hostname"], n.HostVolumes["data"].ReadOnly)
	if want := "one hcl class pool 1234 option hcl one.novalocal true\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}

	tree := runTask(t, c, client)
	if err := client.Kill(); err != nil {
		t.Fatal(err)
	}
	if anyRuns(t, tree) {
		t.Error("a process outlived Kill")
	}
	Eventually(t, "the node is down", func() bool { return read().Status == api.NodeStatusDown })
	if err := client.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestShutDownLeavesNoTask(t *testing.T) {
	t.Parallel()
	c := New(t, Options{})
	client := c.NewClient(t, ClientOptions{})
	tree := runTask(t, c, client)
	if err := client.ShutDown(t.Context()); err != nil || anyRuns(t, tree) {
		t.Errorf("ShutDown = %v, and a process outlived it: %t", err, anyRuns(t, tree))
	}
}

func TestNothingOutlivesItsParent(t *testing.T) {
	t.Parallel()
	const role = "NOMADTEST_DOOMED"
	if os.Getenv(role) != "" || testing.Short() {
		c := New(t, Options{})
		tree := runTask(t, c, c.NewClient(t, ClientOptions{}))
		fmt.Println(c.sandbox.dir, strings.Trim(fmt.Sprint(append(tree, c.server.process.Pid)), "[]"))
		_, _ = os.Stdin.Read(make([]byte, 1))
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), role+"=1")
	_, inErr := parent.StdinPipe()
	out, outErr := parent.StdoutPipe()
	if err := parent.Start(); err != nil || inErr != nil || outErr != nil {
		t.Fatal(err, inErr, outErr)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	_ = parent.Process.Kill()
	_ = parent.Wait()
	dir, ids, _ := strings.Cut(line, " ")
	var tree []int
	for field := range strings.FieldsSeq(ids) {
		var id int
		if _, err := fmt.Sscan(field, &id); err != nil {
			t.Fatalf("the parent said %q", line)
		}
		tree = append(tree, id)
	}
	if len(tree) == 0 {
		t.Fatalf("the parent said %q", line)
	}
	Eventually(t, "its processes and files are gone", func() bool {
		_, err := os.Stat(dir)
		return os.IsNotExist(err) && !anyRuns(t, tree)
	})
}

// runTask starts a task, and returns the IDs of the client's agent and its descendants.
func runTask(t *testing.T, c *Cluster, client *Client) []int {
	t.Helper()
	task := api.NewTask("sleep", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"600"})
	job := api.NewServiceJob("sleep", "sleep", "global", 50).AddTaskGroup(api.NewTaskGroup("sleep", 1).AddTask(task))
	job.NodePool = new("all")
	if _, _, err := c.API().Jobs().Register(job, nil); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the task runs", func() bool {
		allocs, _, _ := c.API().Jobs().Allocations("sleep", false, nil)
		return len(allocs) > 0 && allocs[0].ClientStatus == api.AllocClientStatusRunning
	})
	all, err := processes()
	if err != nil {
		t.Fatal(err)
	}
	tree := []int{client.agent.process.Pid}
	for i := 0; i < len(tree); i++ {
		for _, p := range all {
			if p.parent == tree[i] {
				tree = append(tree, p.id)
			}
		}
	}
	if len(tree) < 3 {
		t.Fatalf("found %v, want at least an agent, an executor and a task", tree)
	}
	return tree
}

func anyRuns(t *testing.T, ids []int) bool {
	t.Helper()
	all, err := processes()
	if err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(all, func(p process) bool { return slices.Contains(ids, p.id) })
}
