package drain

// SetPageSize lets a test page through few allocations.
func (c *Client) SetPageSize(size int) { c.pageSize = size }
