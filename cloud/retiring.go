package cloud

import "errors"

// ErrRetiring is why an Attach that has had to wait, or is tried again, leaves an instance out of service.
var ErrRetiring = errors.New("its removal has begun")

// ErrWouldLeak is a passing failure of Detach that the delete must wait out, since afterwards nothing would show which
// address or volume was the instance's.
var ErrWouldLeak = errors.New("the server stays until that works, or what it owns would be left behind")

// CheckNotRetiredSince returns an ErrConflict that wraps ErrRetiring, if a removal has marked the instance since it was
// read. An instance that had the mark already is being given back.
func CheckNotRetiredSince(read Instance, now Marks) error {
	if now.Retiring == "" || read.Marks.Retiring != "" {
		return nil
	}
	return Errorf(ErrConflict, "%s is not put in service: %w", read.Name, ErrRetiring)
}
