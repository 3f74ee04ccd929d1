package harness

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

const dialAPM = "prometheus"

// Dial is a number that the agent reads as it would from Prometheus.
type Dial struct {
	value  atomic.Int64
	server *httptest.Server
}

// NewDial starts a dial at 0.
func NewDial() *Dial {
	d := &Dial{}
	d.server = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		out.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(out, `{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},"values":[[%s,"%d"]]}]}}`,
			in.FormValue("end"), d.value.Load())
	}))
	return d
}

// Set turns the dial.
func (d *Dial) Set(count int) { d.value.Store(int64(count)) }

// Close ends the dial's server.
func (d *Dial) Close() { d.server.Close() }

// Dial makes the dial one of the agent's APMs.
func (c *AgentConfig) Dial(dial *Dial) *AgentConfig {
	return c.plugin("apm", dialAPM, map[string]string{"address": dial.server.URL})
}
