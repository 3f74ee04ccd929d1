package nomadsim

import (
	"encoding/json"
	"net/http"
	"strings"
)

// readJobOrRoute takes the end of a name for a route of another job, as Nomad does even if the slash is escaped.
// It knows two of Nomad's routes, one for each way in which that misleads.
func (s *Sim) readJobOrRoute(in *http.Request, header http.Header) any {
	id := in.PathValue("id")
	if other, cut := strings.CutSuffix(id, "/summary"); cut {
		in.SetPathValue("id", other)
		return s.readSummary(in, header)
	}
	if strings.HasSuffix(id, "/deployments") && s.canRead(namespaceOf(in)) {
		return []object{}
	}
	return s.readJob(in, header)
}

// readVersions serves only the latest.
func (s *Sim) readVersions(in *http.Request, header http.Header) any {
	reply := s.readJob(in, header)
	if job, found := reply.(json.RawMessage); found {
		return object{"Versions": []json.RawMessage{job}}
	}
	if reply == denied {
		return denied
	}
	return refusal{http.StatusNotFound, "job versions not found"}
}
