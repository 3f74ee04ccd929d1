package exosim

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// specs holds a loader for each path, as reading the file takes far longer than most tests.
var specs sync.Map

// spec is Exoscale's published description of its API.
type spec struct{ document *openapi3.T }

func specFromEnvironment() (*spec, error) {
	path := os.Getenv("EXOSCALE_OPENAPI")
	if path == "" {
		return nil, nil
	}
	load, _ := specs.LoadOrStore(path, sync.OnceValues(func() (*spec, error) { return loadSpec(path) }))
	return load.(func() (*spec, error))()
}

// loadSpec does not validate the document itself, whose database schemas are not valid.
func loadSpec(path string) (*spec, error) {
	document, err := openapi3.NewLoader().LoadFromFile(path)
	if err != nil {
		return nil, fmt.Errorf("EXOSCALE_OPENAPI: cannot load %s: %w", path, err)
	}
	if document.Components == nil || document.Components.Schemas["instance-state"] == nil {
		return nil, fmt.Errorf("EXOSCALE_OPENAPI: %s does not describe Exoscale's API", path)
	}
	// The SDK has these states, and the file does not.
	states := document.Components.Schemas["instance-state"].Value
	states.Enum = append(states.Enum, "rebooting", "resetting")
	// The file calls a security group's rules write-only, and the exo command reads them from the listing.
	if group := document.Components.Schemas["security-group"]; group != nil && group.Value.Properties["rules"] != nil {
		group.Value.Properties["rules"].Value.WriteOnly = false
	}
	return &spec{document}, nil
}

// check returns what is wrong with a call's route, its request and its reply.
func (s *spec) check(c *call, status int, reply []byte) (problems []error) {
	route := &routers.Route{Spec: s.document, Path: c.route.path, Method: c.route.method, PathItem: s.document.Paths.Value(c.route.path)}
	if route.PathItem != nil {
		route.Operation = route.PathItem.GetOperation(route.Method)
	}
	if route.Operation == nil || route.Operation.OperationID != c.route.id {
		return []error{fmt.Errorf("OpenAPI: the file has no %s at this path", c.route.id)}
	}
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}
	// The default text quotes the value, which may be user data.
	options.WithCustomSchemaErrorFunc(func(err *openapi3.SchemaError) string {
		return fmt.Sprintf("at %v: %s", err.JSONPointer(), err.Reason)
	})
	ctx := context.Background()
	request := &openapi3filter.RequestValidationInput{
		Request: c.request.Clone(ctx), PathParams: map[string]string{"id": c.id}, Route: route, Options: options,
	}
	request.Request.Body = io.NopCloser(bytes.NewReader(c.body))
	if err := openapi3filter.ValidateRequest(ctx, request); err != nil {
		problems = append(problems, fmt.Errorf("OpenAPI: request: %w", err))
	}
	if err := openapi3filter.ValidateResponse(ctx, &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: status, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(reply)), Options: options,
	}); err != nil {
		problems = append(problems, fmt.Errorf("OpenAPI: reply: %w", err))
	}
	return problems
}
