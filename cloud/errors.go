package cloud

import (
	"errors"
	"fmt"
)

// The kinds of error that decisions use. Test for them with errors.Is.
var (
	ErrNotFound   = errors.New("not found")
	ErrNoCapacity = errors.New("no capacity")
	ErrQuota      = errors.New("over quota")
	// ErrInvalid will not pass until a person changes something: a bad request, login or permission.
	ErrInvalid = errors.New("invalid")
	// ErrConflict means that the instance's present state forbids the request.
	ErrConflict = errors.New("conflict")
	// ErrRefused means that the instance is locked or protected.
	ErrRefused = errors.New("refused")
	// ErrTransient may pass, and the request is safe to send again.
	ErrTransient = errors.New("transient")
	// ErrUnknownOutcome means that the request may have taken effect, and is not safe to send again.
	ErrUnknownOutcome = errors.New("outcome unknown")
)

// Errorf is fmt.Errorf for an error of the given kind. The kind adds nothing to the text.
func Errorf(kind error, format string, args ...any) error {
	return kindError{error: fmt.Errorf(format, args...), kind: kind}
}

type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.kind, e.error} }
