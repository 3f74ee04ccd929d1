package observe

import (
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// ownHost is the machine that this process runs on. What cannot be read stays empty, and matches no server.
var ownHost = sync.OnceValue(func() (host state.Host) {
	host.Name, _ = os.Hostname()
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			host.Addresses = append(host.Addresses, prefix.Addr())
		}
	}
	return host
})
