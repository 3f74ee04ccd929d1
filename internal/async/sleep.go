package async

import (
	"context"
	"time"
)

// Sleep returns nil once the time has passed, or the cause as soon as the context has ended.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
