package pack

import (
	"math/rand/v2"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

func TestShelfFindsWhatReadingEveryPieceWould(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	for range 50 {
		pieces := make([]piece, 1+rng.IntN(300))
		for i := range pieces {
			pieces[i] = piece{cpu: rng.Int64N(1000), memory: rng.Int64N(4000), left: 1}
		}
		indexed := shelve(pieces, []slot{{option: &option{room: schedule.Amount{1000, 4000}}}})
		plain := shelve(pieces, nil)
		for range 2 * len(pieces) {
			from, free := rng.IntN(len(pieces)), schedule.Amount{rng.Int64N(1000), rng.Int64N(4000)}
			want := plain.next(from, &free)
			if got := indexed.next(from, &free); got != want {
				t.Fatalf("from %d of %d, it finds %d, want %d", from, len(pieces), got, want)
			}
			if want < len(pieces) {
				taken := &load{takes: []take{{piece: want, count: 1}}}
				indexed.remove(taken, 1)
				plain.remove(taken, 1)
			}
		}
	}
}
