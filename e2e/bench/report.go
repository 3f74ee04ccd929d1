package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// tenfoldLimit is how much more time and memory ten times the size may take.
const tenfoldLimit = 12

// skip is the reason why a row does not run.
type skip string

func (s skip) Error() string { return string(s) }

// unit is how a number is printed.
type unit string

const (
	count        unit = "%.0f"
	decimal      unit = "%.2f"
	times        unit = "%.2f ×"
	seconds      unit = "%.2f s"
	milliseconds unit = "%.0f ms"
	megabytes    unit = "%.1f MB"
)

// figure is one number, with the most that it may be. It is NaN where it cannot be measured.
type figure struct {
	name      string
	unit      unit
	value     float64
	limit     float64
	hasTarget bool
}

func note[N int | float64](name string, u unit, value N) figure {
	return figure{name: name, unit: u, value: float64(value)}
}

func took(name string, d time.Duration) figure { return note(name, seconds, d.Seconds()) }

func (f figure) atMost(limit float64) figure {
	f.limit, f.hasTarget = limit, true
	return f
}

// versus is f as a multiple of base.
func versus(name string, f, base figure) figure { return note(name, times, f.value/base.value) }

// tenfold gives a figure at ten times the size, and judges it against the one at the usual size.
func tenfold(large, usual figure) []figure {
	return []figure{large, versus("  against a tenth of the size", large, usual).atMost(tenfoldLimit)}
}

// printRow returns the number of figures that missed their targets.
func printRow(out io.Writer, r row, columns [][]figure) (missed int) {
	line := func(name string, cells []string, target, verdict string) {
		text := fmt.Sprintf("%-60s", name)
		for _, cell := range append(cells, make([]string, len(bothClouds)-len(cells))...) {
			text += fmt.Sprintf("%11s", cell)
		}
		_, _ = fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%s   %-22s%s", text, target, verdict), " "))
	}
	var heads []string
	for _, kind := range r.columns {
		heads = append(heads, kind.driver.Name)
	}
	_, _ = fmt.Fprintln(out)
	line(r.title, heads, "target", "")
	for i, first := range columns[0] {
		var cells, limits []string
		verdict := "met"
		for _, column := range columns {
			f := column[i]
			cell := fmt.Sprintf(string(f.unit), f.value)
			if math.IsNaN(f.value) {
				cell, verdict = "-", "needs Linux's /proc"
			} else if f.hasTarget && f.value > f.limit {
				cell, verdict = "*"+cell, "MISSED"
				missed++
			}
			cells, limits = append(cells, cell), append(limits, fmt.Sprintf(string(f.unit), f.limit))
		}
		if first.hasTarget {
			line("  "+first.name, cells, "≤ "+strings.Join(slices.Compact(limits), ", "), verdict)
		} else {
			line("  "+first.name, cells, "", "")
		}
	}
	return missed
}

func timed(work func() error) (time.Duration, error) {
	began := time.Now()
	err := work()
	return time.Since(began), err
}

func median[N ~int64 | ~float64](values []N) N {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
