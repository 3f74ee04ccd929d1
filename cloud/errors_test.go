package cloud_test

import (
	"errors"
	"io"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

func TestErrorfAddsAKindAndNoText(t *testing.T) {
	err := cloud.Errorf(cloud.ErrTransient, "listing %s: %w", "az1", io.ErrClosedPipe)
	wantEqual(t, "text", err.Error(), "listing az1: "+io.ErrClosedPipe.Error())
	for target, want := range map[error]bool{cloud.ErrTransient: true, io.ErrClosedPipe: true, cloud.ErrNotFound: false} {
		wantEqual(t, "is "+target.Error(), errors.Is(err, target), want)
	}
}
