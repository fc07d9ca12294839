package handover

import (
	"fmt"
	"slices"
	"strings"
)

// Lists of workloads are long and seldom change. They are therefore replaced and never changed
// in place, so that comparing two of them need not read their items.

// identical reports whether two slices are the same memory.
func identical[T any](a, b []T) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

// reuse returns old if fresh has the same contents, so that identical sees no change.
func reuse[T comparable](old, fresh []T) []T {
	if identical(old, fresh) || slices.Equal(old, fresh) {
		return old
	}
	return fresh
}

func count[T any](items []T, match func(T) bool) (n int) {
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}

// appendName appends a name unless it is empty or in the list already.
func appendName(names []string, name string) []string {
	if name == "" || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// ListFew lists the first few items for a message, and counts the rest.
func ListFew(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
