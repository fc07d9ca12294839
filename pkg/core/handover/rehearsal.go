package handover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

const (
	// RehearsalTimeout is how long an order waits for a new rehearsal. It then goes by the last one.
	RehearsalTimeout = 40 * time.Second
	// cannotStart begins the reason for which Rehearsal makes a cluster unfit.
	cannotStart = "it may be unable to start the group: "
)

// Rehearsal is what a cluster gossips about starting the group there. The findings are in State.Findings.
type Rehearsal struct {
	// Outcome is empty unless the cluster is a standby that rehearses. Unknown with no findings means that it has yet to finish.
	Outcome  contract.Outcome `json:"outcome,omitempty"`
	Failures int              `json:"failures,omitempty"`
	// TakeoverFailed says that the cluster never got the workloads ready in its last tenure, and that nothing has changed since.
	TakeoverFailed bool `json:"takeoverFailed,omitempty"`
	// Request is the ID of an order that waits, in this cluster, for a rehearsal in RequestOf, or in every standby if that is empty.
	Request   string `json:"request,omitempty"`
	RequestOf string `json:"requestOf,omitempty"`
	// Answered has the requests since which this cluster has rehearsed every workload, joined by spaces.
	Answered string `json:"answered,omitempty"`
}

// whyCannotStart says why the cluster is not expected to start the group's workloads, or is empty.
func (s State) whyCannotStart() string {
	switch r := s.Rehearsal; {
	case r.Outcome == contract.Failed && len(s.Findings) > 0 && r.Failures > 1:
		return fmt.Sprintf("%s (and %d more)", s.Findings[0], r.Failures-1)
	case r.Outcome == contract.Failed && len(s.Findings) > 0:
		return s.Findings[0].String()
	case r.TakeoverFailed:
		return "its last takeover failed, and nothing has changed since: " + s.Handover.Message
	}
	return ""
}

// rehearsals asks other clusters for a new rehearsal on behalf of orders, and passes their requests on to the enforcers.
type rehearsals struct {
	// own has this cluster's request, which ends at ownUntil.
	own      Rehearsal
	ownUntil clock.Time
	// requests are those for this cluster, and after is when the latest was first seen.
	requests []string
	after    time.Time
	answered string
	// named says that one of the requests is for this cluster alone, as that of a switch to it is.
	named bool
	// sawFailure says that a rehearsal has failed since the takeover that failed.
	sawFailure bool
}

// request replaces this cluster's request. The answer to it also serves an order that still waits for an earlier one.
func (r *rehearsals) request(now clock.Time, id, cluster string) {
	if r.own.Request != "" && r.own.RequestOf != cluster {
		cluster = ""
	}
	r.own, r.ownUntil = Rehearsal{Request: id, RequestOf: cluster}, now.Add(RehearsalTimeout)
}

// collect gathers the requests that concern this cluster, and notes whether the report answers them.
func (r *rehearsals) collect(v *view, report *contract.Report) {
	if v.env.Now >= r.ownUntil {
		r.own = Rehearsal{}
	}
	var requests []string
	r.named = false
	add := func(from Rehearsal) {
		if from.Request != "" && cmp.Or(from.RequestOf, v.self) == v.self {
			requests, r.named = append(requests, from.Request), r.named || from.RequestOf != ""
		}
	}
	add(r.own)
	for _, p := range v.peers {
		if p.live() {
			add(p.Rehearsal)
		}
	}
	switch {
	case requests == nil:
		r.after, r.answered = time.Time{}, ""
	case slices.ContainsFunc(requests, func(id string) bool { return !slices.Contains(r.requests, id) }):
		r.after = v.env.Wall.Round(0)
	case report.Rehearsal.After.Equal(r.after):
		r.answered = strings.Join(requests, " ")
	}
	r.requests = requests
}

// state returns what to gossip. last is this cluster's latest handover.
func (r *rehearsals) state(verdict *contract.Verdict, report *contract.Report, last Handover) (_ Rehearsal, findings []contract.Finding) {
	s := r.own
	s.TakeoverFailed = verdict.Standby && last.FailedTemplates != 0
	if verdict.Rehearse {
		s.Outcome, s.Failures, s.Answered = cmp.Or(report.Rehearsal.Outcome, contract.Unknown), report.Rehearsal.Failures, r.answered
		findings = report.Rehearsal.Findings
	}
	return s, findings
}

// mended reports whether something has changed since the takeover that failed: a pod template, what a rehearsal had
// found, or the tenure. A rehearsal that merely passes shows nothing new, as it may have passed before the takeover too.
func (r *rehearsals) mended(v *view, l *local, last Handover) bool {
	outcome := l.report.Rehearsal.Outcome
	if r.sawFailure = last.FailedTemplates != 0 && (r.sawFailure || outcome == contract.Failed); last.FailedTemplates == 0 || !l.reported() {
		return false
	}
	return l.report.Templates != last.FailedTemplates || r.sawFailure && outcome == contract.Passed || v.seats.running
}

// withoutCannotStart returns a cluster's reasons for being unfit, but for the one that an order may overrule.
func withoutCannotStart(unfit []string) []string {
	return slices.DeleteFunc(slices.Clone(unfit), func(why string) bool { return strings.HasPrefix(why, cannotStart) })
}

// skipsRehearsal reports whether an order in effect moves the group to a cluster whatever its rehearsal has shown.
func (v *view) skipsRehearsal(cluster string) bool {
	orders := &v.env.Orders
	return orders.Switch != nil && orders.Switch.SkipRehearsal && orders.Switch.Cluster == cluster ||
		slices.ContainsFunc(orders.DrainedUnrehearsed, v.seats.fills)
}

// AwaitedRehearsals names the standbys, of one or with "" of all, that have yet to answer this cluster's request.
func (o OrderView) AwaitedRehearsals(cluster string) (names []string) {
	for _, name := range o.clusterNames {
		s, live := o.stateOf(name)
		if live && cmp.Or(cluster, name) == name && s.Rehearsal.Outcome != "" && !o.env.Orders.Drains(name) && !strings.Contains(s.Rehearsal.Answered, o.request) {
			names = append(names, name)
		}
	}
	return names
}

// WhyNoStandbyStarts says why the group cannot move, if every standby that is otherwise fit could not start it.
func (o OrderView) WhyNoStandbyStarts() string {
	var broken []string
	for _, c := range o.plan.clusters {
		if c.Unfit = withoutCannotStart(c.Unfit); !fit(c) || o.seats.fills(c.Name) {
			continue
		}
		s, _ := o.stateOf(c.Name)
		if s.whyCannotStart() == "" {
			return ""
		}
		broken = append(broken, c.Name+": "+s.whyCannotStart())
	}
	return ListFew(broken)
}

// Runs reports whether a cluster holds one of the group's seats, and means to keep it.
func (o OrderView) Runs(cluster string) bool { return o.seats.fills(cluster) }
