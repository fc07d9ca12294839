package workload

import (
	"cmp"
	"slices"

	"github.com/agnivade/levenshtein"
)

// NearestGroup returns the one of groups that takes the fewest edits to spell from name, or "" if there are none.
func NearestGroup(name string, groups []string) string {
	if len(groups) == 0 {
		return ""
	}
	return slices.MinFunc(groups, func(a, b string) int {
		return cmp.Compare(levenshtein.ComputeDistance(name, a), levenshtein.ComputeDistance(name, b))
	})
}
