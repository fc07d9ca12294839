package simulation

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// This is the checker's part for databases (D1 to D5), and for the orders that travel as requests (O4).

const (
	// fenceTime is how long two clusters that work may both have a writable primary.
	fenceTime = 20 * second
	// skewAllowance covers two wall clocks, and the whole seconds of a reported loss.
	skewAllowance = 1600 * ms
)

// dataRecord is what the checker remembers of the fleet's data.
type dataRecord struct {
	// lastWrite is the latest that any database has acknowledged.
	lastWrite *write
	// losses are those that clusters have stored and that have yet to happen, and everLost says that there has been one.
	losses   []handover.Loss
	everLost bool
	// twoPrimaries is since when two clusters that work have had one, or zero.
	twoPrimaries time.Duration
}

func memoryIn(doc *member.Document) handover.Memory {
	if len(doc.Groups) == 0 {
		return handover.Memory{}
	}
	return doc.Groups[0]
}

// judgesData says that one cluster at a time has had the right to write. A Force order may have been a false assertion.
func (c *checker) judgesData() bool { return c.brokenAssumption == "" && !c.forced }

// wrote checks that a write follows all earlier ones, but for those whose loss was allowed and reported (D2).
func (c *checker) wrote(latest *write) {
	last, losses := c.lastWrite, c.losses
	c.lastWrite = latest
	c.losses = slices.DeleteFunc(slices.Clone(losses), func(l handover.Loss) bool { return l.To == latest.in.name || l.From != "" && l.From != latest.in.name })
	if !c.judgesData() || last == nil {
		return
	}
	if last.in != latest.in && last.in.hasPods(last.in.app) && last.in.db.writable() && !last.in.unleased {
		c.fail("the app writes in both %s and %s", last.in.name, latest.in.name)
	}
	for lost := last; !latest.has(lost) && c.err == nil; lost = lost.before {
		if !slices.ContainsFunc(losses, func(l handover.Loss) bool { return c.covers(l, lost, last) }) {
			c.fail("%s lacks what %s wrote at %.3fs, and the losses that were reported are %+v", latest.in.name, lost.in.name, lost.at.Seconds(), losses)
		}
	}
}

// covers reports whether a reported loss includes a write, and was allowed to. last is the latest write that was lost.
func (c *checker) covers(l handover.Loss, lost, last *write) bool {
	at := epoch.Add(lost.at)
	withinLag := last.at-lost.at <= c.w.maxLag+seat.Hold(c.longestTTL, c.w.stopTimeout)+skewAllowance
	return (l.Accepted || withinLag || c.w.maxLag == 0) &&
		(l.SyncedAt == 0 || at.After(time.Unix(l.SyncedAt, 0).Add(-skewAllowance))) &&
		(l.Until == 0 || at.Before(time.Unix(l.Until, 0).Add(skewAllowance)))
}

// databaseChanged checks that the app has no standby for its database, and that a second primary is soon fenced.
func (c *checker) databaseChanged(d *database) {
	s, w := d.site, c.w
	if d.writable() {
		s.sequence.servedAt = w.now
	}
	if c.judgesData() && d.labelled && !d.primary && s.hasPods(s.app) && !s.unleased && !s.sequence.startedLate && !s.skipsDatabase() && !s.skips(appObject) {
		c.fail("the app runs in %s, whose database is a standby", s.name)
	}
	var first *site
	two := false
	for _, other := range w.clusterSites() {
		if other.db.writable() && other.works() {
			two = two || first != nil && w.talk(first.leader(), other.leader())
			first = other
		}
	}
	switch {
	case !two || c.brokenAssumption != "" || !c.everLost && len(w.primaries) > 1:
		c.twoPrimaries = 0
	case c.twoPrimaries == 0:
		c.twoPrimaries = w.now
	case w.now-c.twoPrimaries > fenceTime:
		c.fail("two clusters that work have had a writable primary for %v", fenceTime)
	}
}

// works says that Baton, the API server and the database's operator do.
func (s *site) works() bool {
	return s.canWrite() && s.leaderNode().enforcer.leads() && !s.lacksGroup() && s.db.labelled && s.db.stalled == 0
}

// changingRole checks that a cluster leads only under a term that it has stored (D1), and that one which has diverged is only fenced (D4).
func (c *checker) changingRole(d *database, next databaseSpec) {
	s, lineage := d.site, memoryIn(d.site.store.doc).Lineage
	promotes := next.follows == s.name && d.spec.follows != s.name
	unfences := next.fence == "" && d.spec.fence != ""
	switch {
	case !c.judgesData() || c.storeReplaced:
	case lineage.Diverged && (unfences || next.follows != d.spec.follows):
		c.fail("%s changed a database that has diverged", s.name)
	// A replica whose watch is behind may still lead under the tenure that its cluster had just before, with no other holder between.
	case (promotes || unfences && next.follows == s.name) && lineage.Term < c.unbrokenSince:
		c.fail("%s leads under term %d, but has stored term %d", s.name, c.latest[0].Since, lineage.Term)
	}
}

// storedForData checks what a write to the store says of losses, of divergence and of requests.
func (c *checker) storedForData(s *site, oldDoc, doc *member.Document) {
	old, m := memoryIn(oldDoc), memoryIn(doc)
	for _, o := range c.orders {
		if !slices.Contains(m.Applied[:], o.ID) || slices.Contains(old.Applied[:], o.ID) {
			continue
		}
		if c.judgesOrders() && !c.groupDeleted && (o.Phase == order.Failed || o.held) {
			c.fail("%s carried out %s, which was done before or had Failed: %s", s.name, o.Action, o.Message)
		}
		o.held = true
	}
	newLoss := m.Run.Loss.To != "" && (m.Run.Loss != old.Run.Loss || m.Run.Move != old.Run.Move)
	if newLoss {
		c.w.logf(s.name, "stores the loss of %s", m.Run.Loss.Describe())
		c.losses, c.everLost = append(c.losses, m.Run.Loss), true
	}
	ordered := func(action order.Action) bool {
		return slices.ContainsFunc(c.orders, func(o *placedOrder) bool { return o.Action == action && o.Cluster == s.name })
	}
	won := len(doc.Seats.Holdings) > 0 && doc.Seats.Holdings[0].Base.Since > c.latest[0].Since
	switch {
	case c.brokenAssumption != "":
	case newLoss && m.Run.Loss.Accepted && !ordered(order.AcceptLoss), newLoss && !m.Run.Loss.Accepted && c.w.maxLag == 0 && c.w.dataCheck == "":
		c.fail("%s may lose writes, and neither an order nor the spec allows that", s.name)
	case c.storeReplaced || c.forced || c.groupDeleted:
	case m.Lineage.Diverged && !c.everLost:
		c.fail("%s is marked as diverged, though every promotion had its token", s.name)
	case old.Lineage.Diverged && !m.Lineage.Diverged && !ordered(order.AcceptLoss) && !ordered(order.Rejoin):
		c.fail("%s is no longer marked as diverged, and no order said so", s.name)
	case old.Lineage.Diverged && won && !ordered(order.AcceptLoss):
		c.fail("%s has diverged, and took the seat with no order", s.name)
	}
}
