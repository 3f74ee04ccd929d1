// Package lists has the two things to do with a slice that package slices lacks.
package lists

import (
	"fmt"
	"strings"
)

// Filter returns the wanted items, and leaves the slice as it is.
func Filter[T any](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Abridge lists the first few items, and counts the rest.
func Abridge(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
