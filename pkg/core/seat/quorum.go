package seat

import (
	"iter"
	"slices"
	"strings"
)

// MemberID is "name/store": a member's name and the random id of its store. A
// member with a new store is a new voter, and inherits nothing.
type MemberID string

// Name is the member's name in the Fleet.
func (m MemberID) Name() string {
	name, _, _ := strings.Cut(string(m), "/")
	return name
}

// Set is a set of voters, sorted and joined by commas. Sets and records are
// strings and plain structs so that == compares them.
type Set string

// NewSet makes a set.
func NewSet(members ...MemberID) Set { return Set(join(members, ",")) }

// Members yields the voters.
func (s Set) Members() iter.Seq[MemberID] { return split[MemberID](string(s), ",") }

// Sets are the voters of a term: one set, or more while the voters change.
// They are sorted and joined by spaces.
type Sets string

// All yields each set.
func (s Sets) All() iter.Seq[Set] { return split[Set](string(s), " ") }

// Has reports whether set is one of s.
func (s Sets) Has(set Set) bool { return slices.Contains(slices.Collect(s.All()), set) }

// Covers reports whether s has every set of other.
func (s Sets) Covers(other Sets) bool {
	for set := range other.All() {
		if !s.Has(set) {
			return false
		}
	}
	return true
}

// Union returns the sets of both.
func (s Sets) Union(other Sets) Sets {
	if s.Covers(other) {
		return s
	}
	return Sets(join(slices.AppendSeq(slices.Collect(s.All()), other.All()), " "))
}

// Joint reports whether there are several sets, as while the voters change.
func (s Sets) Joint() bool { return strings.Contains(string(s), " ") }

// Voters lists the voters of each set, so some more than once.
func (s Sets) Voters() Set { return Set(strings.ReplaceAll(string(s), " ", ",")) }

// half reports whether granted has half of each set, rounded up (H2). Every strict
// majority meets every half.
func (s Sets) half(granted []MemberID) bool {
	for set := range s.All() {
		if yes, size := set.count(granted); 2*yes < size {
			return false
		}
	}
	return s != ""
}

// majority reports whether granted has a strict majority of each set (H1). Where a
// set has a voter that one of heard has replaced, half of it is enough (C3).
// Only a running holder may pass heard.
func (s Sets) majority(granted, heard []MemberID) bool {
	for set := range s.All() {
		yes, size := set.count(granted)
		if 2*yes < size || 2*yes == size && !set.replacedBy(heard) {
			return false
		}
	}
	return s != ""
}

// unanimous reports whether granted has every voter (C4).
func (s Set) unanimous(granted []MemberID) bool {
	yes, size := s.count(granted)
	return yes == size
}

func (s Set) count(granted []MemberID) (yes, size int) {
	for m := range s.Members() {
		size++
		if slices.Contains(granted, m) {
			yes++
		}
	}
	return yes, size
}

// replacedBy reports whether one of heard is a voter of the set with a new store.
func (s Set) replacedBy(heard []MemberID) bool {
	for m := range s.Members() {
		for _, h := range heard {
			if h != m && h.Name() == m.Name() {
				return true
			}
		}
	}
	return false
}

// join sorts the items, drops duplicates and joins the rest.
func join[T ~string](items []T, sep string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = string(item)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), sep)
}

// split is like strings.SplitSeq, but yields nothing for "".
func split[T ~string](s string, sep string) iter.Seq[T] {
	return func(yield func(T) bool) {
		for rest := s; rest != ""; {
			var item string
			item, rest, _ = strings.Cut(rest, sep)
			if !yield(T(item)) {
				return
			}
		}
	}
}
