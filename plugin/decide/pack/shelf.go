package pack

import (
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// shelfRow is how many pieces are read one by one.
const shelfRow = 16

// shelf holds the pieces that are left, in their order, and finds the next that may fit some room. Without it each server
// would read every piece, and ten times the work would take a hundred times as long.
type shelf struct {
	pieces []piece
	// least is a binary tree over the rows of pieces, with its root at 1. It is nil if there are only a few.
	least []footprint
	// mostCPU and mostMemory are the units of a share.
	mostCPU, mostMemory float64
}

// footprint is the least that any of some pieces needs. share is the larger of a piece's two, by which they are sorted.
type footprint struct {
	cpu, memory int64
	share       float64
}

var noPiece = footprint{math.MaxInt64, math.MaxInt64, math.MaxFloat64}

func (f footprint) or(other footprint) footprint {
	return footprint{min(f.cpu, other.cpu), min(f.memory, other.memory), min(f.share, other.share)}
}

func (f footprint) within(room footprint) bool {
	return f.cpu <= room.cpu && f.memory <= room.memory && f.share <= room.share
}

// shelve copies the pieces, for slots that are about as large as these.
func shelve(pieces []piece, slots []slot) *shelf {
	s := &shelf{pieces: slices.Clone(pieces), mostCPU: 1, mostMemory: 1}
	if len(pieces) <= 2*shelfRow || len(slots) == 0 {
		return s
	}
	for _, slot := range slots {
		s.mostCPU, s.mostMemory = max(s.mostCPU, float64(slot.room[schedule.CPU])), max(s.mostMemory, float64(slot.room[schedule.Memory]))
	}
	rows := 1
	for rows*shelfRow < len(pieces) {
		rows *= 2
	}
	s.least = make([]footprint, 2*rows)
	for node := 2*rows - 1; node > 0; node-- {
		s.measure(node)
	}
	return s
}

func (s *shelf) footprintOf(cpu, memory int64) footprint {
	return footprint{cpu, memory, max(float64(cpu)/s.mostCPU, float64(memory)/s.mostMemory)}
}

func (s *shelf) measure(node int) {
	rows := len(s.least) / 2
	if node < rows {
		s.least[node] = s.least[2*node].or(s.least[2*node+1])
		return
	}
	s.least[node] = noPiece
	for i := (node - rows) * shelfRow; i < min((node-rows+1)*shelfRow, len(s.pieces)); i++ {
		if p := &s.pieces[i]; p.left > 0 {
			s.least[node] = s.least[node].or(s.footprintOf(p.cpu, p.memory))
		}
	}
}

// next returns the first piece from this one on whose CPU and memory are free, or the number of pieces.
func (s *shelf) next(from int, free *schedule.Amount) int {
	cpu, memory := free[schedule.CPU], free[schedule.Memory]
	for i := from; i < len(s.pieces); i++ {
		if s.least != nil && i%shelfRow == 0 {
			if i = s.nextRow(i/shelfRow, s.footprintOf(cpu, memory)) * shelfRow; i >= len(s.pieces) {
				break
			}
		}
		if p := &s.pieces[i]; p.left > 0 && p.cpu <= cpu && p.memory <= memory {
			return i
		}
	}
	return len(s.pieces)
}

// nextRow returns the first row from this one on that may have such a piece, or the number of rows.
func (s *shelf) nextRow(from int, room footprint) int {
	rows := len(s.least) / 2
	for node := rows + from; ; {
		switch {
		case !s.least[node].within(room):
			for node%2 == 1 {
				node /= 2
			}
			if node == 0 {
				return rows
			}
			node++
		case node < rows:
			node *= 2
		default:
			return node - rows
		}
	}
}

// remove takes the work of so many loads like one that was filled from the shelf.
func (s *shelf) remove(l *load, times int) {
	for _, t := range l.takes {
		if s.pieces[t.piece].left -= times * t.count; s.pieces[t.piece].left > 0 || s.least == nil {
			continue
		}
		for node := len(s.least)/2 + t.piece/shelfRow; node > 0; node /= 2 {
			s.measure(node)
		}
	}
}

// rest returns the pieces that are not used up. The shelf is of no use afterwards.
func (s *shelf) rest() []piece {
	return slices.DeleteFunc(s.pieces, func(p piece) bool { return p.left == 0 })
}
