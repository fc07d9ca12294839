package simulation

import (
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// This is the person who looks after an ordered application, and gives the orders that its status asks for.

// patience is how long a step may take before they step in.
const patience = 12 * second

const wrongRole notConverged = "a database has the wrong role, has diverged or does not follow the primary"

// dataAtRest reports whether the active cluster has the only primary, and the others follow it.
func (w *world) dataAtRest() bool {
	primary := w.site(w.active()).db
	for _, s := range w.clusterSites() {
		d, lineage := s.db, memoryIn(s.store.doc).Lineage
		// Once an assumption has broken, two primaries may have had one term. The one that lost stays fenced.
		if d == nil || !d.labelled || w.check.brokenAssumption != "" && d != primary && d.fenced && !lineage.Diverged {
			continue
		}
		if d.spec.follows != w.active() || d.primary != (d == primary) || d.fenced || !primary.log.has(d.log) || lineage.Diverged || lineage.Rejoining {
			return false
		}
	}
	return true
}

// request places an order that travels as a request. It tells the checker which stage a Skip names.
func (s *site) request(action order.Action, cluster string) error {
	req := order.Request{Action: action, Cluster: cluster}
	r := s.leader() // It may crash as it stores the order.
	if r != nil && r.group() != nil && action == order.AcceptLoss {
		req.Term = r.group().Status().Term
	}
	err := s.order(req)
	if err == nil && action == order.AcceptLoss {
		s.w.check.first = ""
	}
	if err == nil && action == order.Skip {
		for _, c := range r.group().Status().Clusters {
			if record := &s.w.site(c.Name).sequence; c.Progress.Name != "" {
				record.skipped = append(record.skipped, c.Progress.Stage)
			}
		}
	}
	return err
}

// attend gives at most one order every two seconds.
func (w *world) attend() {
	if w.now < w.attendedAt+2*second {
		return
	}
	w.attendedAt = w.now
	w.recloneStandbys()
	in := pick(w, w.clusterSites()...)
	if r := in.leader(); r != nil && r.group() != nil {
		if action, cluster := w.nextOrder(r.group().Status()); action != "" {
			_ = in.request(action, cluster) // If it is refused, they look again.
		}
	}
}

func (w *world) nextOrder(status handover.Status) (_ order.Action, cluster string) {
	if status.Loss.To != "" {
		return order.AcceptLoss, status.Loss.To
	}
	for _, c := range status.Clusters {
		step := c.Progress
		overdue := step.Name != "" && w.site(c.Name).wall().Sub(time.UnixMilli(step.StartedAt)) > patience
		switch {
		case step.Stage.Part == contract.StepJob && (step.Failed || overdue):
			return pick(w, order.Retry, order.Retry, order.Skip), c.Name
		case step.Stage.Part == contract.Databases && overdue && c.Phase == handover.Stopping:
			return order.AcceptLoss, handoverIn(w.site(c.Name).store.doc).To
		case step.Stage.Part == contract.Databases && overdue, c.Phase == handover.Active && c.Data.Pending:
			return order.AcceptLoss, c.Name
		}
	}
	for _, c := range status.Clusters {
		if c.Data.Diverged {
			return order.Rejoin, c.Name
		}
	}
	return "", ""
}

// recloneStandbys copies the primary to each standby that has writes which it lacks.
func (w *world) recloneStandbys() {
	for _, s := range w.clusterSites() {
		if d := s.db; d != nil && !d.primary && d.source() != nil && d.source().writable() && !d.source().log.has(d.log) {
			w.logf(s.name, "its database is cloned again")
			d.log = d.source().log
		}
	}
}
