package nomadsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	introPath = "/v1/acl/identity/client-introduction-token"
	// The defaults of a server's client_introduction block.
	defaultIntroTTL, maxIntroTTL = 5 * time.Minute, 30 * time.Minute
)

// Introduction returns what a token was made for, and false if this Nomad did not make it.
func (s *Sim) Introduction(token string) (drain.Introduction, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, made := s.introductions[token]
	return node, made
}

func (s *Sim) putIntroduction(in *http.Request, _ http.Header) any {
	if s.token.NoNodeWrite {
		return denied
	}
	var node drain.Introduction
	if err := json.NewDecoder(in.Body).Decode(&node); err != nil {
		return refusal{http.StatusBadRequest, err.Error()}
	}
	node.NodePool, node.TTL = cmp.Or(node.NodePool, "default"), min(cmp.Or(node.TTL, defaultIntroTTL), maxIntroTTL)
	if s.introductions == nil {
		s.introductions = map[string]drain.Introduction{}
	}
	token := "intro." + s.newID()
	s.introductions[token] = node
	return object{"JWT": token}
}

func getIntroduction(*http.Request, http.Header) any {
	return refusal{http.StatusMethodNotAllowed, "Invalid method"}
}
