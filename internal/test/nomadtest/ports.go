package nomadtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
)

// These lie below both the kernel's ephemeral ports and Nomad's dynamic ones, so nothing takes one by chance.
const (
	firstPort = 10000
	blockSize = 4
	blocks    = 2500
)

// ports is a block whose first port is a lock: no other process can take the block while we listen there.
type ports struct {
	lock            net.Listener
	http, rpc, serf int
}

func reservePorts() (ports, error) {
	for _, block := range rand.Perm(blocks) {
		first := firstPort + block*blockSize
		lock, err := net.Listen("tcp", loopback(first))
		if err != nil {
			continue
		}
		p := ports{lock: lock, http: first + 1, rpc: first + 2, serf: first + 3}
		if !inUse(p.http) && !inUse(p.rpc) && !inUse(p.serf) {
			return p, nil
		}
		p.release()
	}
	return ports{}, errors.New("no free ports on 127.0.0.1")
}

// inUse tries to bind without listening, so that a child forked meanwhile holds nothing that keeps the agent out.
func inUse(port int) bool {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return true
	}
	defer func() { _ = syscall.Close(socket) }()
	syscall.CloseOnExec(socket)
	_ = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	return syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) != nil
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func (p ports) release() { _ = p.lock.Close() }
