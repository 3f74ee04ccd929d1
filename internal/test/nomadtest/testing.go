package nomadtest

import (
	"testing"
	"time"
)

// New starts a cluster that ends with the test. It skips the test under -short.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a real Nomad")
	}
	c, err := Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// NewClient starts a client that is killed when the test ends.
func (c *Cluster) NewClient(t testing.TB, options ClientOptions) *Client {
	t.Helper()
	client, err := c.StartClient(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := client.Kill(); err != nil {
			t.Error(err)
		}
	})
	return client
}

// Eventually waits for the condition, and fails the test if it has not held after two minutes.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
