package novasim

import (
	"net/http"
	"slices"
	"time"
)

// remembered is how many deleted servers a listing of changes can show.
const remembered = 2000

// bury keeps a deleted server as a listing of changes shows it: with its name, and without tags or metadata.
func (s *Sim) bury(v *server) {
	v.set("DELETED", "")
	v.tags, v.metadata = nil, map[string]string{}
	s.deleted = append(s.deleted[max(len(s.deleted)-remembered, 0):], v)
}

// listChanges answers with one page, the latest change first.
func (s *Sim) listChanges(r *http.Request) reply {
	s.knownQuery(r, "changes-since", "sort_key", "sort_dir")
	query := r.URL.Query()
	since, err := time.Parse(time.RFC3339, query.Get("changes-since"))
	if err != nil {
		return novaError(http.StatusBadRequest, "Invalid input for query parameters.")
	}
	if query.Get("sort_key") != "updated_at" || query.Get("sort_dir") != "desc" {
		s.violate("the simulator sorts changes only by updated_at, descending")
	}
	changed := slices.DeleteFunc(slices.Concat(s.servers, s.deleted), func(v *server) bool {
		return v.updated.Before(since) || slices.Contains(s.inDownCell, v.id)
	})
	// Nova's times have whole seconds.
	slices.SortStableFunc(changed, func(a, b *server) int { return int(b.updated.Unix() - a.updated.Unix()) })
	views := []object{}
	for _, v := range changed[:min(len(changed), s.pageLimit(r))] {
		views = append(views, s.view(v, true))
	}
	return ok(object{"servers": views})
}
