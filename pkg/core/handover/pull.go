package handover

import "slices"

// expectsSeat reports whether this standby will probably take the group over soon, so that it should pull the images.
// A holder that still renews its seat within the ttl makes nobody expect it, so a short fault starts nothing.
func expectsSeat(v *view, p *plan, r *rehearsals) bool {
	// The pulls end as soon as the seat is won, which is before the verdict lets any pod start.
	if !v.env.Leader || v.unready != "" || v.seats.winning {
		return false
	}
	if r.named || len(r.requests) > 0 && p.substitute() == v.self || p.switching && p.wants(v.self) {
		return true
	}
	return slices.ContainsFunc(v.seats.allowed(), func(s seatState) bool {
		return s.Base.Term > 0 && !s.filled() && (p.wants(v.self) || s.handover != nil && s.handover.To == v.self)
	})
}
