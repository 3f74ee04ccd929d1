package async

import (
	"math/rand/v2"
	"time"
)

// Jitter returns a random time of less than most. It is drawn from the clock's last digits, so that under a fake clock
// a test goes the same way each time.
func Jitter(most time.Duration) time.Duration {
	random := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0)) //nolint:gosec // spreading requests needs no secrecy
	return time.Duration(random.Int64N(int64(most)))
}
