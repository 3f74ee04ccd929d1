package e2e

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// Drained means finished. These turn on what Nomad does, so each runs on one cloud. plugin/cases has them on both.

const failingJob = `job "work" {
  type = "batch"
  group "work" {
    restart { attempts = 0 }
    reschedule { attempts = 0 }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["600"]
      }
    }
    task "upload" {
      driver = "raw_exec"
      lifecycle { hook = "poststop" }
      config {
        command = "/bin/sleep"
        args    = ["6"]
      }
    }
  }
}`

func TestPoststopOfAFailedTaskFinishes(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.Exoscale)
	work := s.runOnFirstServer(c, failingJob)

	s.dial.Set(0)
	s.await("its node is draining", func() error {
		node, _, err := s.nomad.API().Nodes().Info(work.NodeID, nil)
		if err == nil && node.DrainStrategy == nil {
			return errors.New("it is not")
		}
		return err
	})
	s.must(s.nomad.API().Allocations().Signal(work, nil, "main", "SIGKILL"))
	s.scaleTo(c, 0)

	work, _, err := s.nomad.API().Allocations().Info(work.ID, nil)
	s.must(err)
	if upload := work.TaskStates["upload"]; !work.TaskStates["main"].Failed || upload.State != "dead" || upload.Failed {
		t.Errorf("main is %+v, and upload %+v", work.TaskStates["main"], upload)
	}
}

// migratingJob writes 256 MiB, and then the ID of the allocation that did so, unless it finds them.
const migratingJob = `job "work" {
  group "work" {
    ephemeral_disk {
      migrate = true
      size    = 400
    }
    update { max_parallel = 0 }
    migrate { min_healthy_time = "1ms" }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args = ["-c", <<EOT
cd $NOMAD_ALLOC_DIR/data
[ -e writer ] || { dd if=/dev/null of=rows bs=1048576 seek=256 && echo $NOMAD_ALLOC_ID > writer; }
exec sleep 600
EOT
        ]
      }
    }
  }
}`

func TestMigratingDiskArrives(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	first := s.runOnFirstServer(c, migratingJob)
	s.writerOf(first)
	s.scaleTo(c, 2)
	// The empty server would go first.
	c.SetLabel(c.Machines()[1].ID, cloud.ProtectedMark, "true")

	s.scaleTo(c, 1)
	successor := s.runningAllocation(first.ID)
	rows, _, err := s.nomad.API().AllocFS().Stat(successor, "alloc/data/rows", nil)
	if writer := s.writerOf(successor); err != nil || writer != first.ID || rows.Size != 256<<20 {
		t.Errorf("the successor has %+v, %v, written by %s; want the 256 MiB of %s", rows, err, writer, first.ID)
	}
}

func (s *stack) writerOf(a *api.Allocation) string {
	s.Helper()
	var writer []byte
	s.await("the disk has its data", func() error {
		body, err := s.nomad.API().Raw().Response("/v1/client/fs/cat/"+a.ID+"?path=alloc/data/writer", nil)
		if err != nil {
			return err
		}
		defer body.Close()
		if writer, err = io.ReadAll(body); len(writer) == 0 {
			return errors.Join(err, errors.New("the file is empty"))
		}
		return err
	})
	return strings.TrimSpace(string(writer))
}

// runOnFirstServer grows a pool to one, and runs the job "work" there.
func (s *stack) runOnFirstServer(c *harness.Cloud, jobFile string) *api.Allocation {
	s.Helper()
	s.startAgent(example(c, c.ExamplePolicy().FollowDial()))
	s.scaleTo(c, 1)
	s.must(s.nomad.Submit(s.Context(), jobFile))
	return s.runningAllocation("")
}

// runningAllocation waits for one of the job "work", other than this one.
func (s *stack) runningAllocation(except string) (running *api.Allocation) {
	s.Helper()
	s.await("the job runs", func() error {
		all, _, err := s.nomad.API().Jobs().Allocations("work", false, nil)
		for _, a := range all {
			if a.ID != except && a.ClientStatus == api.AllocClientStatusRunning {
				running, _, err = s.nomad.API().Allocations().Info(a.ID, nil)
				return err
			}
		}
		return errors.Join(err, fmt.Errorf("none of its %d allocations does", len(all)))
	})
	return running
}
