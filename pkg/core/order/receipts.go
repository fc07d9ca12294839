package order

import (
	"maps"
	"math/big"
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
	// storedBy has a bit for each member's number.
	storedBy big.Int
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
		latest.storedBy.SetBit(&latest.storedBy, i, 1)
	}
}

// Has reports whether a member has stored d, or a directive that outranks it.
func (r *Receipts) Has(member string, d Directive) bool {
	i, known := r.index[member]
	return known && r.AnyHas(d) && r.latest[d.subject()].storedBy.Bit(i) == 1
}

// AnyHas reports whether any member has stored d, or a directive that outranks it.
func (r *Receipts) AnyHas(d Directive) bool {
	latest := r.latest[d.subject()]
	return latest != nil && !d.outranks(latest.directive)
}

// Prune drops the receipts for subjects that the book has forgotten.
func (r *Receipts) Prune(b *Book) {
	maps.DeleteFunc(r.latest, func(s subject, _ *receipt) bool { return b.latest[s].Action == "" })
}
