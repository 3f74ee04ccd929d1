package pricelist

import (
	"fmt"
	"slices"
	"strings"
)

const useHeadings = `head the sizes' column "size" and the hourly prices' column "price per hour"`

var (
	priceHeadings = []string{"price per hour", "cost per hour", "hourly price", "price", "cost"}
	// The first of sizeHeadings that a header has wins, since beside "flavor" a column "size" may be the disk's.
	sizeHeadings = []string{"flavor", "flavour", "flavor name", "instance type", "size", "name", "type"}
)

// layout says where a table has what.
type layout struct {
	size, price int
	// header has no cells if the table is two bare columns.
	header row
}

// headed returns the places of the cells that are one of these headings.
func (r row) headed(headings ...string) []int {
	return r.columns(func(cell string) bool {
		words := strings.Fields(strings.ReplaceAll(strings.ToLower(cell), "_", " "))
		return slices.Contains(headings, strings.Join(words, " "))
	})
}

// findLayout takes rows of two cells or more. It also returns those below the header.
func findLayout(rows []row) (layout, []row, error) {
	i := slices.IndexFunc(rows, func(r row) bool { return len(r.headed(priceHeadings...)) > 0 && len(r.headed(sizeHeadings...)) > 0 })
	if i < 0 {
		at, err := bareLayout(rows[0])
		return at, rows, err
	}
	at, err := headedLayout(rows[i])
	if err != nil {
		return layout{}, nil, err
	}
	for _, above := range rows[:i] {
		if isAmount(above.cell(at.price)) {
			return layout{}, nil, fmt.Errorf("line %d has a price above the header in line %d; move it below, or remove it", above.line, at.header.line)
		}
	}
	return at, rows[i+1:], nil
}

func bareLayout(first row) (layout, error) {
	columns := first.columns(filled)
	if len(columns) != 2 || !isAmount(first.cells[columns[1]]) {
		return layout{}, notBare(first)
	}
	return layout{size: columns[0], price: columns[1]}, nil
}

func notBare(r row) error {
	return fmt.Errorf("line %d is not just a size and a price, and no header names both; %s, and put quotes around a price with a comma",
		r.line, useHeadings)
}

func headedLayout(header row) (layout, error) {
	var sizes []int
	for _, heading := range sizeHeadings {
		if sizes = header.headed(heading); len(sizes) > 0 {
			break
		}
	}
	prices := header.headed(priceHeadings...)
	const rivals = "by the header in line %d, both columns %d and %d may be the %s; rename or remove one"
	switch {
	case len(prices) > 1:
		return layout{}, fmt.Errorf(rivals, header.line, prices[0]+1, prices[1]+1, "price")
	case len(sizes) > 1:
		return layout{}, fmt.Errorf(rivals, header.line, sizes[0]+1, sizes[1]+1, "size")
	}
	return layout{size: sizes[0], price: prices[0], header: header}, nil
}

// check refuses a row with a cell outside the table, which is what a decimal comma without quotes makes.
func (at layout) check(r row) error {
	columns := r.columns(filled)
	switch bare := at.header.cells == nil; {
	case bare && !slices.Equal(columns, []int{at.size, at.price}):
		return notBare(r)
	case !bare && slices.Max(columns) > slices.Max(at.header.columns(filled)):
		return fmt.Errorf("line %d has more cells than the header; head every column, and put quotes around a cell with a comma", r.line)
	}
	return nil
}

// isHeader finds the header again, as at the top of each page of an export.
func (at layout) isHeader(r row) bool { return slices.Equal(r.cells, at.header.cells) }
