package userdata

import (
	"errors"
	"strings"
	"testing"
)

// Such an error is tried against every pattern, so this also shows that each compiles.
func TestAnUnknownErrorIsNotQuoted(t *testing.T) {
	got := explain(errors.New("template: " + templateName + ":7: hunter2"))
	if !strings.HasPrefix(got, "line 7: what stands between") || strings.Contains(got, "hunter2") {
		t.Errorf("got %q", got)
	}
}
