package nomadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

var errClosed = errors.New("the Nomad cluster is closed")

// agent is one Nomad process, with its files, its ports and a stub for all that it would dial.
type agent struct {
	sandbox *sandbox
	dir     string
	ports   ports
	stub    *httptest.Server
	args    []string
	tls     bool

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
	closed  bool
}

func newAgent(s *sandbox, awsHostname string) (*agent, error) {
	ports, err := reservePorts()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(s.dir, strconv.FormatInt(s.agents.Add(1), 10))
	return &agent{sandbox: s, dir: dir, ports: ports, stub: httptest.NewServer(stub(awsHostname)), args: []string{"agent"}}, nil
}

// stub stands in for Consul, Docker and the cloud's metadata service.
func stub(awsHostname string) http.Handler {
	replies := map[string]string{}
	if awsHostname != "" {
		replies = map[string]string{"token": "stub", "ami-id": "ami-00000001", "instance-id": "i-00000001", "hostname": awsHostname}
	}
	return http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		reply, known := replies[path.Base(in.URL.Path)]
		if !known {
			http.NotFound(out, in)
			return
		}
		out.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "21600")
		_, _ = io.WriteString(out, reply)
	})
}

func (a *agent) address() string {
	if a.tls {
		return fmt.Sprintf("https://127.0.0.1:%d", a.ports.http)
	}
	return fmt.Sprintf("http://127.0.0.1:%d", a.ports.http)
}

func (a *agent) path(name string) string { return filepath.Join(a.dir, name) }

func (a *agent) volumePath(v HostVolume) string { return a.path("volume-" + filepath.Base(v.Name)) }

func (a *agent) write(name, content string) error { return a.sandbox.write(a.path(name), content) }

// configure gives the agent its files, of which later ones win.
func (a *agent) configure(files ...string) error {
	for i, content := range files {
		name := fmt.Sprintf("config-%d.hcl", i)
		if err := a.write(name, content+"\n"); err != nil {
			return err
		}
		a.args = append(a.args, "-config", a.path(name))
	}
	return nil
}

func (a *agent) start() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return errClosed
	}
	log, err := os.OpenFile(a.path("agent.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(a.sandbox.binary, a.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = a.dir, log, log
	cmd.Env = []string{
		"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME=" + a.dir, "TMPDIR=" + a.dir,
		"DOCKER_HOST=tcp://" + a.stub.Listener.Addr().String(),
		"AWS_ENV_URL=" + a.stub.URL + "/latest", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + a.stub.URL,
	}
	// In a group of its own Ctrl-C does not reach it. It would exit and leave its tasks running.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: a.sandbox.user}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	a.process, a.exited = cmd.Process, exited
	a.sandbox.reaper.watch(cmd.Process.Pid)
	go func() {
		defer close(exited)
		_ = cmd.Wait()
		a.sandbox.reaper.forget(cmd.Process.Pid)
	}()
	return nil
}

// await repeats check until it passes, and gives up if the agent exits.
func (a *agent) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	a.mu.Lock()
	exited := a.exited
	a.mu.Unlock()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("the agent exited:\n%s", a.log())
		case <-ctx.Done():
			return fmt.Errorf("%w: %w\n%s", context.Cause(ctx), err, a.log())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (a *agent) log() string {
	const tail = 4096
	log, _ := os.ReadFile(a.path("agent.log"))
	return string(log[max(len(log)-tail, 0):])
}

func (a *agent) signal(signal syscall.Signal) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.process == nil {
		return os.ErrProcessDone
	}
	return a.process.Signal(signal)
}

func (a *agent) kill() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.process == nil {
		return nil
	}
	var err error
	// The signal fails if the process is gone, when its ID may be another's.
	if a.process.Signal(syscall.SIGSTOP) == nil {
		err = killTree(a.process.Pid)
	}
	<-a.exited
	a.process = nil
	return err
}

func (a *agent) shutDown(ctx context.Context) error {
	a.mu.Lock()
	agent, exited := a.process, a.exited
	a.mu.Unlock()
	if agent == nil {
		return nil
	}
	// Executors outlive the agent, and cannot be traced to it afterwards.
	before, err := processes()
	if err == nil && agent.Signal(syscall.SIGTERM) == nil {
		select {
		case <-exited:
		case <-ctx.Done():
		}
	}
	err = errors.Join(err, a.kill())
	after, listErr := processes()
	for _, p := range before {
		if p.parent == agent.Pid && slices.ContainsFunc(after, func(q process) bool { return q.id == p.id && q.group == p.group }) {
			err = errors.Join(err, killTree(p.id))
		}
	}
	return errors.Join(err, listErr)
}

func (a *agent) close() error {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	err := a.kill()
	a.stub.Close()
	a.ports.release()
	return err
}
