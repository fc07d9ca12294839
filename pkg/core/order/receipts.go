package order

import (
	"maps"
	"slices"
)

// Receipts records which members have stored the latest directive on each subject.
// A member gossips only the directives that it has stored, so its gossip is its receipt.
// The zero Receipts is empty.
type Receipts struct {
	// index numbers the members.
	index  map[string]int
	latest map[subject]*receipt
}

type receipt struct {
	directive Directive
	// storedBy is indexed by the member's number.
	storedBy []bool
}

// Record records that a member has stored the directives.
func (r *Receipts) Record(member string, directives []Directive) {
	if r.index == nil {
		r.index, r.latest = map[string]int{}, map[subject]*receipt{}
	}
	i, known := r.index[member]
	if !known {
		i = len(r.index)
		r.index[member] = i
	}
	for _, d := range directives {
		latest := r.latest[d.subject()]
		if latest == nil || d.outranks(latest.directive) {
			latest = &receipt{directive: d}
			r.latest[d.subject()] = latest
		} else if latest.directive.outranks(d) {
			continue
		}
		for len(latest.storedBy) <= i {
			latest.storedBy = append(latest.storedBy, false)
		}
		latest.storedBy[i] = true
	}
}

// Has reports whether a member has stored d, or a directive that outranks it.
func (r *Receipts) Has(member string, d Directive) bool {
	i, known := r.index[member]
	storedBy := r.storedBy(d)
	return known && i < len(storedBy) && storedBy[i]
}

// AnyHas reports whether any member has stored d, or a directive that outranks it.
func (r *Receipts) AnyHas(d Directive) bool { return slices.Contains(r.storedBy(d), true) }

func (r *Receipts) storedBy(d Directive) []bool {
	if latest := r.latest[d.subject()]; latest != nil && !d.outranks(latest.directive) {
		return latest.storedBy
	}
	return nil
}

// Prune drops the receipts for subjects that the book has forgotten.
func (r *Receipts) Prune(b *Book) {
	maps.DeleteFunc(r.latest, func(s subject, _ *receipt) bool { return b.latest[s].Action == "" })
}
