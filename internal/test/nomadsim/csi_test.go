package nomadsim_test

import (
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hashicorp/nomad/api"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func (w realWorld) endJobWithVolume(id string) {
	w.addVolume(id)
	w.submit(fmt.Sprintf(`job %q {
  type = "batch"
  group "main" {
    reschedule { attempts = 0 }
    volume "data" {
      type            = "csi"
      source          = %[1]q
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/true" }
    }
  }
}`, id))
	nomadtest.Eventually(w.t, id+" has ended", func() bool {
		allocs, _, _ := w.cluster.API().Jobs().Allocations(id, false, nil)
		return len(allocs) == 1 && allocs[0].ClientStatus == api.AllocClientStatusFailed
	})
}

// addVolume runs a CSI node plugin that mounts nothing. Its task only says where Nomad expects the socket, and this
// process serves it.
func (w realWorld) addVolume(id string) {
	w.submit(fmt.Sprintf(`job "csi" {
  type = "system"
  datacenters = ["west"]
  group "main" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "printenv CSI_ENDPOINT > %s/endpoint; exec sleep 600"]
      }
      csi_plugin {
        id   = "idle"
        type = "node"
      }
    }
  }
}`, w.releases))
	var endpoint []byte
	nomadtest.Eventually(w.t, "the CSI plugin's task has started", func() bool {
		endpoint, _ = os.ReadFile(filepath.Join(w.releases, "endpoint"))
		return strings.HasSuffix(string(endpoint), "\n")
	})
	socket := strings.TrimPrefix(strings.TrimSpace(string(endpoint)), "unix://")
	listener, err := net.Listen("unix", socket)
	w.must(err)
	w.must(os.Chmod(socket, 0o666))
	server := grpc.NewServer(grpc.UnknownServiceHandler(serveCSI))
	go server.Serve(listener)
	w.t.Cleanup(server.Stop)

	nomadtest.Eventually(w.t, "the CSI plugin is healthy", func() bool {
		plugin, _, err := w.cluster.API().CSIPlugins().Info("idle", nil)
		return err == nil && plugin.NodesHealthy == 1
	})
	volume := &api.CSIVolume{
		ID: id, Name: id, ExternalID: id, PluginID: "idle", Namespace: "default",
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
	}
	// Older Nomads send an empty reply, which the API's own Register cannot read.
	_, err = w.cluster.API().Raw().Write("/v1/volume/csi/"+id, api.CSIVolumeRegisterRequest{Volumes: []*api.CSIVolume{volume}}, nil, nil)
	w.must(err)
}

// serveCSI needs no generated code: an empty reply is a success, and the two that need more have a name as field 1.
func serveCSI(_ any, stream grpc.ServerStream) error {
	if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
		return err
	}
	method, _ := grpc.MethodFromServerStream(stream)
	if name := path.Base(method); name == "GetPluginInfo" || name == "NodeGetInfo" {
		return stream.SendMsg(wrapperspb.String("idle"))
	}
	return stream.SendMsg(new(emptypb.Empty))
}
