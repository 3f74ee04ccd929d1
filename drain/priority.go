package drain

import "context"

// Priority returns a job's priority. It needs only read-job.
func (c *Client) Priority(ctx context.Context, key JobKey) (int, error) {
	reply, err := c.readJob(ctx, key)
	if err != nil {
		return 0, err
	}
	return reply.Priority, nil
}
