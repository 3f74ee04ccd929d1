package exoscale

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	v3 "github.com/exoscale/egoscale/v3"
	"github.com/exoscale/egoscale/v3/credentials"
	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	// readTimeout bounds a shared read, which goes on after its callers have given up.
	readTimeout          = 5 * time.Minute
	defaultActionTimeout = 2 * time.Minute
)

type session struct {
	// entry is the endpoint that is asked for the others.
	entry          *zone
	keys           keyPair
	customEndpoint string
	directory      *async.Shared[[]*zone]

	log           hclog.Logger
	actionTimeout time.Duration
	ledger        ledger
	seats         seats
	began         time.Time
	locks         async.Locks
	labelling     atomic.Int64 // calls of Mark in progress

	mu         sync.Mutex
	zones      []*zone
	footprints map[string]*footprint // by pool
}

type provider struct {
	*session
	pool       cloud.PoolSpec
	serverSpec *serverSpec
	footprint  *footprint
	survey     survey
	groupUse   *async.Shared[groupUse]

	warnedOfZones atomic.Bool
	warned        sync.Map // by setting.Problem
}

func newSession(keys keyPair, customEndpoint string, options cloud.Options) (*session, error) {
	httpClient := *options.HTTP(nil)
	httpClient.Transport = replyDiverter{next: cmp.Or(httpClient.Transport, http.DefaultTransport)}
	client, err := v3.NewClient(credentials.NewStaticCredentials(keys.key, keys.secret),
		v3.ClientOptWithEndpoint(cmp.Or(v3.Endpoint(customEndpoint), v3.CHGva2)),
		v3.ClientOptWithHTTPClient(&httpClient), // the SDK's own would send a create up to five times
		v3.ClientOptWithUserAgent("nomad-cloud-target"),
		v3.ClientOptWithValidator(nil), // no request uses it, and it is most of a client's memory
	)
	if err != nil {
		return nil, err
	}
	s := &session{
		entry:          &zone{client: client, secrets: options.Secrets},
		keys:           keys,
		customEndpoint: customEndpoint,
		log:            cmp.Or(options.Log, hclog.NewNullLogger()),
		actionTimeout:  cmp.Or(options.ActionTimeout, defaultActionTimeout),
		began:          time.Now(),
		footprints:     map[string]*footprint{},
	}
	s.directory = async.NewShared(readTimeout, s.readDirectory)
	return s, nil
}

func (s *session) Login(ctx context.Context) error {
	if _, err := s.allZones(ctx); err != nil {
		return err
	}
	// Anyone may list the zones, so prove the key with the one right that no pool can do without.
	_, err := s.entry.readInstances(ctx)
	return err
}

func (s *session) Provider(pool cloud.PoolSpec, given cloud.ServerSpec) cloud.Provider {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.footprints[pool.Name] == nil {
		s.footprints[pool.Name] = &footprint{holding: map[string]bool{}}
	}
	p := &provider{session: s, pool: pool, serverSpec: given.(*serverSpec), footprint: s.footprints[pool.Name]}
	p.groupUse = async.NewShared(readTimeout, p.readGroupUse)
	return p
}
