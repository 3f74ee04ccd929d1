package fit_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// largeWorld has ten allocations on each node, of 500 jobs that all differ. Nodes are about half full.
func largeWorld(nodes int) *world {
	const jobs = 500
	w, random := newWorld(), rand.New(rand.NewPCG(1, 2))
	for j := range jobs {
		group := sized(50+random.Int64N(300), 100+random.Int64N(600))
		group.Drivers = []string{"exec"}
		group.Constraints = []drain.Constraint{
			{Attribute: "${attr.kernel.version}", Operator: "version", Value: fmt.Sprint(">= 5.", j)},
			{Attribute: "${node.unique.name}", Operator: "!=", Value: fmt.Sprint("banned-", j)},
		}
		switch j % 10 {
		case 0:
			group.StaticPorts = []int{1000 + j}
		case 1:
			group.Constraints = append(group.Constraints, distinctHosts...)
		}
		w.addJob(fmt.Sprint(j), group)
	}
	for i := range nodes {
		node := w.addNode(fmt.Sprint("node-", i))
		node.Attributes = drain.NewProperties(map[string]string{"kernel.version": fmt.Sprint("6.", i%7), "unique.hostname": node.Name})
		for _, j := range random.Perm(jobs)[:10] {
			w.place(node.ID, fmt.Sprint(j), "main")
		}
	}
	return w
}

func BenchmarkRemove(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		run := func(name string, w *world, asked int, wanted func(removed int) bool) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					cluster, removed := w.cluster(), 0
					for _, node := range w.nodes[:asked] {
						if cluster.Remove(node.ID) == nil {
							removed++
						}
					}
					if !wanted(removed) {
						b.Fatalf("removed %d of %d", removed, asked)
					}
					b.ReportMetric(float64(removed), "removed")
				}
			})
		}
		w := largeWorld(size)
		run("a tenth", w, size/10, func(removed int) bool { return removed == size/10 })
		run("until full", w, size, func(removed int) bool { return removed > size/4 && removed < size/2 })

		w = largeWorld(size)
		w.addJob("filler", sized(4000, 1))
		for _, node := range w.nodes {
			w.place(node.ID, "filler", "main").Pinned = true
		}
		run("all refused", w, size, func(removed int) bool { return removed == 0 })
	}
}
