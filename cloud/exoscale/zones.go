package exoscale

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

const (
	// directoryRetry is how often a name that is no zone makes us read the zones again.
	directoryRetry    = time.Minute
	signatureLifetime = 10 * time.Minute
)

// zone is one endpoint, with the reads that all pools share.
type zone struct {
	name    string
	client  *v3.Client
	secrets *redact.Filter

	instances  *async.Shared[map[string][]cloud.Instance] // by pool
	elasticIPs *async.Shared[[]v3.ElasticIP]
	networks   *async.Shared[[]v3.PrivateNetwork]
	// instanceIDs is read only to check a 404.
	instanceIDs *async.Shared[map[v3.UUID]bool]

	outage      outage
	lastListing atomic.Pointer[listing]
}

func (z *zone) where() string {
	if z.name == "" {
		return "at Exoscale"
	}
	return "in " + z.name
}

func (s *session) newZone(name, endpoint string) *zone {
	z := &zone{name: name, client: s.entry.client.WithEndpoint(v3.Endpoint(endpoint)), secrets: s.entry.secrets}
	z.instances = async.NewShared(readTimeout, func(ctx context.Context) (map[string][]cloud.Instance, error) {
		began := time.Now()
		pools, err := z.readInstances(ctx)
		z.outage.note(began, err)
		return pools, err
	})
	z.instanceIDs = async.NewShared(readTimeout, z.readInstanceIDs)
	z.elasticIPs = async.NewShared(readTimeout, z.listElasticIPs)
	z.networks = async.NewShared(readTimeout, z.readNetworks)
	return z
}

// readDirectory adds the zones that are new. One that we know is never dropped: it may hold instances.
func (s *session) readDirectory(ctx context.Context) ([]*zone, error) {
	endpoints, err := s.readEndpoints(ctx)
	if errors.Is(err, cloud.ErrTransient) && s.customEndpoint == "" {
		// An outage in Geneva must not stop the pools of other cities.
		s.log.Warn("using the built-in list of Exoscale's zones", "error", err)
		endpoints, err = map[string]string{}, nil
		for name, endpoint := range v3.ZoneEndpoints {
			endpoints[string(name)] = string(endpoint)
		}
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		if findZone(s.zones, name) == nil {
			s.zones = append(s.zones, s.newZone(name, endpoints[name]))
		}
	}
	return slices.Clip(s.zones), nil
}

func (s *session) readEndpoints(ctx context.Context) (map[string]string, error) {
	const doing = "listing zones"
	// Only a signed request shows the zones that are not open to everyone, but a role may forbid it.
	reply, err := s.entry.client.WithRequestInterceptor(func(_ context.Context, request *http.Request) error {
		return v3.SignHTTPRequest(request, s.keys.key, s.keys.secret, time.Now().Add(signatureLifetime))
	}).ListZones(ctx)
	if errors.Is(err, v3.ErrForbidden) || errors.Is(err, v3.ErrUnauthorized) {
		reply, err = s.entry.client.ListZones(ctx)
	}
	if err != nil {
		return nil, s.entry.explain(doing, err)
	}
	if len(reply.Zones) == 0 {
		return nil, s.entry.lacks(doing, "zones")
	}
	endpoints := map[string]string{}
	for _, listed := range reply.Zones {
		endpoint, err := parseEndpoint(string(listed.APIEndpoint))
		downgraded := strings.HasPrefix(endpoint, "http:") && !strings.HasPrefix(s.customEndpoint, "http:")
		if err != nil || downgraded || listed.Name == "" {
			s.log.Warn("ignoring a zone that has no name or no usable endpoint", "zone", listed.Name)
			continue
		}
		endpoints[strings.ToLower(string(listed.Name))] = endpoint
	}
	if len(endpoints) == 0 {
		return nil, s.entry.lacks(doing, "usable endpoint")
	}
	return endpoints, nil
}

// allZones returns every zone. It makes no request once it knows some, and all of those that are wanted.
func (s *session) allZones(ctx context.Context, wanted ...string) ([]*zone, error) {
	s.mu.Lock()
	known := slices.Clip(s.zones)
	s.mu.Unlock()
	if len(known) > 0 && !slices.ContainsFunc(wanted, func(name string) bool { return findZone(known, name) == nil }) {
		return known, nil
	}
	return s.directory.Get(ctx, time.Now().Add(-directoryRetry))
}

// pickZones returns the named zones in order, and a problem for each name that is no zone.
func pickZones(all []*zone, names []string) (picked []*zone, problems setting.Problems) {
	for _, name := range names {
		z, err := setting.Find("zone", name, all, func(z *zone) setting.Named { return setting.Named{Name: z.name} })
		if err != nil {
			problems.Errorf(keyZones, name, "%v", err)
			continue
		}
		picked = append(picked, z)
	}
	return picked, problems
}

func (s *session) zone(ctx context.Context, name string) (*zone, error) {
	all, err := s.allZones(ctx, name)
	if err != nil {
		return nil, err
	}
	named, problems := pickZones(all, []string{name})
	if len(problems) > 0 {
		return nil, cloud.Errorf(cloud.ErrInvalid, "%w", problems)
	}
	return named[0], nil
}

func findZone(zones []*zone, name string) *zone {
	if i := slices.IndexFunc(zones, func(z *zone) bool { return z.name == name }); i >= 0 {
		return zones[i]
	}
	return nil
}
