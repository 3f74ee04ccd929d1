package pack

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// Up to mostExact allocations are tried in every way, for at most so many steps.
const mostExact, exactSteps = 10, 5000

// packExactly looks for a way to give a few allocations room, where filling one server after another found none.
func packExactly(slots []slot, pieces []piece) (p packing, found bool) {
	var allocations []int
	for i := range pieces {
		if len(allocations)+pieces[i].left > mostExact {
			return p, false
		}
		allocations = append(allocations, slices.Repeat([]int{i}, pieces[i].left)...)
	}
	// shares holds how much of each piece each slot gets.
	shares, free := make([][]piece, len(slots)), make([]schedule.Amount, len(slots))
	for i, s := range slots {
		shares[i], free[i] = slices.Clone(pieces), s.room
		for j := range pieces {
			shares[i][j].left = 0
		}
	}
	steps := 0
	var assign func(next int) bool
	assign = func(next int) bool {
		if next == len(allocations) {
			p, found = packShares(slots, shares)
			return found
		}
		j := allocations[next]
		cpu, memory := pieces[j].cpu, pieces[j].memory
		for i := 0; i < len(slots) && steps < exactSteps; i++ {
			likeTheLast := i > 0 && slots[i].option == slots[i-1].option && slots[i].zones == slots[i-1].zones && free[i] == free[i-1]
			if cpu > free[i][schedule.CPU] || memory > free[i][schedule.Memory] || likeTheLast {
				continue
			}
			change := func(by int) {
				shares[i][j].left += by
				free[i][schedule.CPU] -= int64(by) * cpu
				free[i][schedule.Memory] -= int64(by) * memory
			}
			steps++
			change(+1)
			if assign(next + 1) {
				return true
			}
			change(-1)
		}
		return false
	}
	return p, assign(0)
}

// packShares is false if more than CPU and memory keeps a slot from holding its share.
func packShares(slots []slot, shares [][]piece) (p packing, holds bool) {
	for i, s := range slots {
		l := fill(s, &shelf{pieces: shares[i]})
		if !l.holdsAll(shares[i]) {
			return p, false
		}
		p.add(l)
	}
	return p, true
}
