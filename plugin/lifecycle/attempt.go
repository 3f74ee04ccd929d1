package lifecycle

import "errors"

// maxLostCreates is how often one server's create may vanish without trace before the scale-out gives up.
const maxLostCreates = 3

// attempt is how one try at a new server has ended. Its methods are the pure half of a scale-out.
type attempt struct {
	// id is set if the server stays, even with an error. An attempt with neither has sent nothing.
	id  string
	err error
	// probe is true if it went ahead of the others, after a failure.
	probe bool
	// lostBefore counts the earlier creates for this server that vanished.
	lostBefore int
}

func (a attempt) vanished() bool { return errors.Is(a.err, errVanished) }

// blamesZone takes one create that vanishes for chance, unless it was a probe.
func (a attempt) blamesZone() bool { return a.vanished() && (a.lostBefore > 0 || a.probe) }

// fallsShort is true for a failure that no further try would make up for.
func (a attempt) fallsShort() bool {
	_, offerToBlame := errors.AsType[offerFailure](a.err)
	mayResend := a.vanished() && !a.probe && a.lostBefore+1 < maxLostCreates
	return a.err != nil && (a.id != "" || !offerToBlame && !mayResend)
}

// halts is true if the scale-out's other launches would fare no better.
func (a attempt) halts() bool { return a.fallsShort() && a.id == "" }
