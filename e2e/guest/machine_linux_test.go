package guest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// network is a /24 of QEMU's own, by its first three numbers. It leads nowhere, but to Nomad where that is asked for.
type network string

// gateway is the DHCP server too.
func (n network) gateway() string { return string(n) + ".2" }
func (n network) guest() string   { return string(n) + ".15" }
func (n network) nomad() string   { return string(n) + ".100" }

// hardware is what a cloud gives its guests.
type hardware struct {
	// The cloud configures only the first network. Nomad is on the last.
	networks []network
	// exoscale puts the guest's ID in the DMI product UUID, and has cloud-init ask the metadata service at each boot.
	// Otherwise cloud-init reads the config drive, which holds the ID.
	exoscale bool
}

func (h hardware) nomadNetwork() network { return h.networks[len(h.networks)-1] }

func (h hardware) datasource() string {
	if h.exoscale {
		return "Exoscale"
	}
	return "ConfigDrive"
}

func mac(index int) string { return fmt.Sprintf("52:54:00:00:00:%02x", index+1) }

// machine is a running QEMU.
type machine struct {
	cloudtest.Machine
	dir     string
	process *os.Process
	exited  chan struct{}
	// exitErr is set before exited is closed.
	exitErr error
}

func boot(image, dir string, h hardware, server cloudtest.Machine, nomadRPC string) (*machine, error) {
	m := &machine{Machine: server, dir: dir, exited: make(chan struct{})}
	// The ID is in one place only, so a template that looks in the other fails.
	driveID, dmiID, product, label := server.ID, uuid.NewString(), "OpenStack Nova", "config-2"
	if h.exoscale {
		driveID, dmiID, product, label = dmiID, driveID, "Exoscale Compute Platform", "cidata"
	}
	if err := m.makeConfigDrive(driveID, label); err != nil {
		return nil, err
	}
	forwarded := h.nomadNetwork().nomad() + ":4647"
	kernelArgs := []string{
		"root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet systemd.show_status=1 net.ifnames=0",
		"mitigations=off cryptomgr.notests systemd.mask=serial-getty@ttyS0.service", // these only save time
		"no_timer_check systemd.default_timeout_start_sec=600",                      // on a busy machine the guest would take its slowness for a fault
		"systemd.setenv=NOMAD_ADVERTISED=" + nomadRPC, "systemd.setenv=NOMAD_FORWARDED=" + forwarded,
		"systemd.setenv=DHCP_SERVER=" + h.nomadNetwork().gateway(), "network-config=" + h.networks[0].config(),
	}
	cmd := exec.Command("qemu-system-x86_64", "-nodefaults", "-display", "none", "-smbios", "type=1,product="+product,
		"-accel", *accel, "-m", "1024", "-uuid", dmiID, "-device", "virtio-rng-pci",
		"-kernel", filepath.Join(image, "vmlinuz"), "-initrd", filepath.Join(image, "initrd.img"), "-append", strings.Join(kernelArgs, " "),
		"-drive", "if=virtio,format=raw,snapshot=on,file="+filepath.Join(image, "root.img"),
		"-drive", "if=virtio,format=raw,readonly=on,file=config.iso",
		"-serial", "stdio", "-monitor", "unix:monitor,server=on,wait=off")
	for i, n := range h.networks {
		options := fmt.Sprintf("user,model=virtio-net-pci,restrict=on,ipv6=off,net=%s.0/24,mac=%s", n, mac(i))
		if n == h.nomadNetwork() {
			options += ",guestfwd=tcp:" + forwarded + "-cmd:nc -N " + strings.Replace(nomadRPC, ":", " ", 1)
		}
		cmd.Args = append(cmd.Args, "-nic", options)
	}
	console, err := os.Create(filepath.Join(dir, "console"))
	if err != nil {
		return nil, err
	}
	defer console.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	m.process = cmd.Process
	go func() {
		defer close(m.exited)
		m.exitErr = cmd.Wait()
	}()
	return m, nil
}

// config is what cloud-init makes of the first network. A restricted network's DHCP names no router, and Nomad needs
// a default route.
func (n network) config() string {
	subnet := fmt.Sprintf("{type: dhcp4, routes: [{network: 0.0.0.0, netmask: 0.0.0.0, gateway: %s}]}", n.gateway())
	config := fmt.Appendf(nil, "{version: 1, config: [{type: physical, name: eth0, mac_address: %q, subnets: [%s]}]}", mac(0), subnet)
	return base64.StdEncoding.EncodeToString(config)
}

// makeConfigDrive writes the files of both clouds. The guest's stand-in for the metadata service serves them too.
func (m *machine) makeConfigDrive(id, label string) error {
	// A host name need not be the server's name, and an introduction token is for the server's.
	const hostname = "guest"
	meta, err := json.Marshal(map[string]string{"uuid": id, "name": m.Name, "hostname": hostname, "availability_zone": m.Zone})
	for name, content := range map[string][]byte{
		"openstack/latest/meta_data.json": meta,
		"openstack/latest/user_data":      m.UserData,
		"1.0/user-data":                   m.UserData,
		"1.0/meta-data/instance-id":       []byte(id),
		"1.0/meta-data/local-hostname":    []byte(hostname),
	} {
		path := filepath.Join(m.dir, "drive", name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	if err != nil {
		return err
	}
	// As on a cloud's drive, everyone may read the files.
	cmd := exec.Command("genisoimage", "-quiet", "-rational-rock", "-volid", label, "-output", "config.iso", "drive")
	cmd.Dir = m.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("genisoimage: %w: %s", err, output)
	}
	return nil
}

// shutDown presses the power button, as a cloud's stop does, and waits until the guest has turned itself off.
func (m *machine) shutDown(ctx context.Context) error {
	if m.isOff() {
		return m.exitErr
	}
	monitor, err := net.Dial("unix", filepath.Join(m.dir, "monitor"))
	if err != nil {
		return err
	}
	defer monitor.Close()
	if _, err := io.WriteString(monitor, "system_powerdown\n"); err != nil {
		return err
	}
	select {
	case <-m.exited:
		return m.exitErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *machine) isOff() bool {
	select {
	case <-m.exited:
		return true
	default:
		return false
	}
}

func (m *machine) cutPower() {
	m.process.Kill()
	<-m.exited
}

func (m *machine) console() string {
	text, _ := os.ReadFile(filepath.Join(m.dir, "console"))
	return string(text)
}
