package seat

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Some names are prefixes of others, and two members have had two stores.
var anyMember = rapid.SampledFrom([]MemberID{"a/1", "a/12", "ab/1", "b/1", "b/2", "c/1", "d/1", "e/1"})

func drawSets(t *rapid.T) ([][]MemberID, Sets) {
	lists := rapid.SliceOfN(rapid.SliceOfNDistinct(anyMember, 1, 6, MemberID.Name), 1, 3).Draw(t, "sets")
	var sets Sets
	for _, list := range lists {
		sets = sets.Union(Sets(NewSet(list...)))
	}
	return lists, sets
}

func TestQuorumArithmeticAgreesWithCountingBothSides(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lists, sets := drawSets(t)
		granted, heard := rapid.SliceOf(anyMember).Draw(t, "granted"), rapid.SliceOf(anyMember).Draw(t, "heard")
		half, majority, running, all := true, true, true, true
		for _, list := range lists {
			yes, no, replaced := 0, 0, false
			for _, m := range list {
				if slices.Contains(granted, m) {
					yes++
				} else {
					no++
				}
				replaced = replaced || slices.ContainsFunc(heard, func(h MemberID) bool { return h != m && h.Name() == m.Name() })
			}
			half, majority, all = half && yes >= no, majority && yes > no, all && no == 0
			running = running && (yes > no || yes == no && replaced)
		}
		got := [...]bool{sets.half(granted), sets.majority(granted, nil), sets.majority(granted, heard), sets.Voters().unanimous(granted)}
		if want := [...]bool{half, majority, running, all}; got != want {
			t.Fatalf("half, majority, a running holder's majority and all are %v, want %v", got, want)
		}
	})
}

func TestEveryMajorityMeetsEveryHalf(t *testing.T) {
	members := []MemberID{"a/1", "b/1", "c/1", "d/1", "e/1", "f/1", "g/1"}
	subset := func(bits int) (some []MemberID) {
		for i, m := range members {
			if bits>>i&1 == 1 {
				some = append(some, m)
			}
		}
		return some
	}
	for size := 1; size <= len(members); size++ {
		sets, everyone := Sets(NewSet(members[:size]...)), 1<<size-1
		for bits := range everyone + 1 {
			if sets.majority(subset(bits), nil) == sets.half(subset(everyone&^bits)) {
				t.Errorf("of %s, either %v is a majority or the rest are half, and never both", sets, subset(bits))
			}
		}
	}
	if Sets("").half(members) || Sets("").majority(members, nil) {
		t.Error("no voters make a quorum")
	}
}

func TestEqualSetsAreEqualStrings(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lists, sets := drawSets(t)
		var again Sets
		for _, list := range rapid.Permutation(lists).Draw(t, "order") {
			set := NewSet(rapid.Permutation(list).Draw(t, "members")...)
			if again = again.Union(Sets(set)); !sets.Has(set) || !sets.Covers(again) {
				t.Fatalf("%q lacks %q", sets, again)
			}
		}
		if again != sets || sets.Joint() != (len(slices.Collect(sets.All())) > 1) {
			t.Fatalf("got %q and %q", sets, again)
		}
	})
}
