package leader

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	// patience is how long a replica must be better placed than the speaker before it bids.
	patience    = 3 * time.Second
	bidInterval = 500 * time.Millisecond
	// bidLife is how long after its last change a bid counts.
	bidLife = 2 * time.Second
)

// Fitness is how well placed a replica is to speak.
type Fitness struct {
	// Reach is how many voters it reaches.
	Reach int `json:"reach"`
	// Enforcing is true if its webhook is connected. It decides between equal reaches.
	Enforcing bool `json:"enforcing"`
}

// beats is a strict order, so two replicas never both want the Lease from each other.
func (s Fitness) beats(o Fitness) bool {
	if s.Reach != o.Reach {
		return s.Reach > o.Reach
	}
	return s.Enforcing && !o.Enforcing
}

// Bid asks the speaker to hand over. A bid is never withdrawn: it counts only
// while its Counter keeps changing. The zero Bid asks for nothing.
type Bid struct {
	Counter  uint64  `json:"counter"`
	Standing Fitness `json:"standing"`
}

// bidding is both sides of a handover: when to bid, and whose bid to honour.
type bidding struct {
	standing Fitness
	counter  uint64

	beaten Identity // the speaker that this replica has beaten without a break, if any
	since  clock.Time

	heard map[string]heardBid // by replica
}

type heardBid struct {
	Bid
	at      clock.Time // when it last changed
	changes int        // in a row, each within bidLife of the one before
}

// due returns the bid to make against the speaker's record, or the zero Bid.
func (b *bidding) due(now clock.Time, speaker Record) Bid {
	if speaker.Holder == (Identity{}) || !b.standing.beats(speaker.Standing) {
		b.beaten = Identity{}
		return Bid{}
	}
	if b.beaten != speaker.Holder {
		b.beaten, b.since = speaker.Holder, now
	}
	// A speaker that reaches nobody is running out of lease, so there is no time to
	// wait: either this replica can renew, or only its webhook can park.
	if speaker.Standing.Reach > 0 && now.Sub(b.since) < patience {
		return Bid{}
	}
	return Bid{Counter: b.counter + 1, Standing: b.standing}
}

func (b *bidding) hear(now clock.Time, bids map[string]Bid) {
	heard := make(map[string]heardBid, len(bids))
	for name, bid := range bids {
		h, known := b.heard[name]
		switch {
		case !known || bid == (Bid{}):
			h = heardBid{Bid: bid}
		case bid == h.Bid:
		case now.Sub(h.at) > bidLife:
			h = heardBid{Bid: bid, at: now, changes: 1}
		default:
			h = heardBid{Bid: bid, at: now, changes: h.changes + 1}
		}
		heard[name] = h
	}
	b.heard = heard
}

// winner returns the best live bidder that beats this replica, or "". One change
// is no sign of life, since a watch that was broken reports it however old it is.
func (b *bidding) winner(now clock.Time) string {
	name, best := "", b.standing
	for bidder, h := range b.heard {
		better := h.Standing.beats(best) || h.Standing == best && bidder < name
		if h.changes >= 2 && now.Sub(h.at) <= bidLife && better {
			name, best = bidder, h.Standing
		}
	}
	return name
}
