package handover

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

// Status is a group as people should see it. Nothing in it changes at rest.
type Status struct {
	// Self is the cluster that sees it, and empty for a witness.
	Self    string
	Name    string
	Observe bool
	// Follower says that another replica leads, and so knows what this cluster's rehearsals have shown.
	Follower bool
	Phase    Phase
	Active   []string
	// Seats is how many clusters may be active.
	Seats int
	Term  uint64
	// Why is set where no move explains Active: under force, and with DNS alone.
	Why          string
	Blocked      Block
	AttemptsLeft int
	// DNSOnly says that DNS alone decides, so that there are no peers to describe.
	DNSOnly     bool
	PolicyError string
	// Differences says how other clusters' specs and policies differ from this one's.
	Differences []string
	// Missing says which of the active's workloads other clusters lack.
	Missing []string
	// OtherImages says which of them have other images there.
	OtherImages []string
	// Vacated says why the last holder gave its seat up, if it did.
	Vacated string

	Clusters []ClusterStatus
	History  []Move
	Outages  []Outage
	Drills   []PassedDrill
	Orders   []AcceptedOrder
	// Takeover is zero unless the group only waits for a lease to run out.
	Takeover Takeover
	// Loss is zero unless a takeover waits for an AcceptLoss order.
	Loss Loss
	// Report is empty until the enforcers have reported.
	Report contract.Report
}

// ClusterStatus is one cluster's part of a Status.
type ClusterStatus struct {
	placement.Cluster
	Phase Phase
	// Rank counts from 1, and is 0 if the cluster is not eligible.
	Rank   int
	Reason string
	Checks []placement.Check
	// Rehearsed and Findings are what its rehearsals have shown, and LeftBecause is why it last gave a seat up.
	Rehearsed   Rehearsal
	Findings    []contract.Finding
	LeftBecause string
	// LeftRunning has the keys of what it last reported running without a seat.
	LeftRunning []string
	// Silent says that its gossip does not arrive, so that the fields below are the last that it sent.
	Silent bool
	// Workloads is known if Reported.
	Reported  bool
	Workloads []contract.Workload
	Databases []contract.Database
	Data      DataState
	// Progress is zero unless it answers and is at some step.
	Progress Progress
	Enforcement
}

// Fit reports whether the cluster could take a seat.
func (c ClusterStatus) Fit() bool { return fit(c.Cluster) }

func newClusterStatus(c placement.Cluster, last State, live bool) ClusterStatus {
	s := ClusterStatus{Cluster: c, Silent: !live, Reported: last.Reported, Workloads: last.Workloads, Enforcement: last.Enforcement}
	s.FitFor = 0 // It would change each second.
	s.Databases, s.Data = last.Databases, last.Data
	if live {
		s.Progress = last.Progress
		s.Phase, s.Checks = last.Phase, last.Health.Checks
		s.Rehearsed, s.Findings, s.LeftBecause = last.Rehearsal, last.Findings, last.Handover.Message
	}
	return s
}

// StatusFromGossip describes a group from the clusters' gossip alone, as a witness must.
func StatusFromGossip(key string, states map[string]State, alive map[string]bool) Status {
	var h history
	s := Status{Seats: 1}
	s.Name, s.Observe = strings.CutSuffix(key, observeSuffix)
	for _, name := range slices.Sorted(maps.Keys(states)) {
		state, c := states[name], placement.Cluster{Name: name, Live: alive[name]}
		if c.Live {
			c.Unhealthy, c.Unfit = state.Health.Unhealthy, state.Health.Unfit
			if state.Unready != "" {
				c.Unfit = append(slices.Clip(c.Unfit), state.Unready)
			}
			if why := state.whyCannotStart(); why != "" {
				c.Unfit = append(slices.Clip(c.Unfit), cannotStart+why)
			}
			if state.Data.Loss.To != "" {
				s.Loss, s.Blocked = state.Data.Loss, state.Blocked
			}
			if state.Phase.holds() || state.Phase == Forced {
				s.Active = append(s.Active, name)
			}
		}
		s.Clusters, s.Seats, s.Term = append(s.Clusters, newClusterStatus(c, state, c.Live)), max(s.Seats, state.MaxActive), max(s.Term, state.Base.Term)
		h.merge(state.storedHistory())
	}
	s.History, s.Outages, s.Drills, s.Orders = h.moves, h.outages, h.drills, h.orders
	return s
}

// StatusFingerprint is equal for as long as Status is.
type StatusFingerprint struct {
	Phase                        Phase
	version, question, term      uint64
	seats                        int
	leader                       bool
	blocked                      Block
	history                      *Move
	forcedOnto, vacated, unready string
}

// reporter describes a group to people, as of its last step. It changes nothing.
type reporter struct {
	*view
	local   *local
	history *history
	plan    *plan
	// state is this cluster's gossip, and active the clusters that its verdict calls active.
	state    *State
	active   []string
	takeover *Takeover
}

func (r reporter) fingerprint(version uint64) StatusFingerprint {
	f := StatusFingerprint{
		Phase: r.state.Phase, version: version, question: r.plan.factsChanged, term: r.seats.term(), seats: r.seats.limit,
		leader: r.env.Leader, blocked: r.blocked(), vacated: r.vacated(), unready: r.unready,
	}
	if len(r.history.moves) > 0 {
		f.history = &r.history.moves[0]
	}
	if force := r.env.Orders.Force; force != nil {
		f.forcedOnto = force.Cluster
	}
	return f
}

// vacated returns why a holder gave its seat up, or "" if none has.
func (r reporter) vacated() (why string) {
	for _, s := range r.seats.all {
		if s.handover != nil {
			why = s.handover.Message
		}
	}
	return why
}

func (r reporter) status() Status {
	s := Status{
		Self: r.self, Name: r.spec.Name, Observe: r.spec.Rules.Observe, Phase: r.state.Phase, Active: r.active, Seats: r.seats.limit, Term: r.seats.term(),
		AttemptsLeft: max(0, r.spec.Damping.Attempts-r.history.attemptsUsed()), History: r.history.moves, Outages: r.history.outages, Report: r.local.report, DNSOnly: r.dnsOnly(),
		Follower: !r.env.Leader, Drills: r.history.drills, Orders: r.history.orders,
	}
	if s.DNSOnly {
		if r.local.dns != "" {
			s.Why = "DNS leads to " + r.local.dns
		}
		return s
	}
	if f := r.env.Orders.Force; f != nil {
		s.Why = "an operator forced it onto " + f.Cluster
	}
	if r.plan.policyErr != nil {
		s.PolicyError = r.plan.policyErr.Error()
	} else {
		s.PolicyError = r.local.lastHealth().Error
	}
	s.Clusters, s.Differences, s.Missing = r.clusters(), r.differences(), r.missingWorkloads()
	s.OtherImages = otherImages(s.Clusters, r.active)
	s.Blocked, s.Vacated = r.blocked(), r.vacated()
	switch s.Blocked.Reason {
	case ReasonHeld:
		s.Takeover = *r.takeover
	case ReasonDataLoss:
		s.Loss = r.loss()
	default:
	}
	return s
}

// clusters describes each of the group's clusters, the best ranked first.
func (r reporter) clusters() []ClusterStatus {
	clusters := r.plan.clusters
	if !r.env.Leader { // A follower has no plan, and only the leader can tell whether the cluster is ready.
		v := *r.view
		v.unready, clusters = "", nil
		for _, listed := range r.spec.Clusters {
			clusters = append(clusters, describeCluster(&v, r.local, r.state, r.history, listed))
		}
	}
	all := make([]ClusterStatus, len(clusters))
	for i, c := range clusters {
		s := &all[i]
		switch p := r.peers.get(c.Name); {
		case c.Name == r.self:
			*s = newClusterStatus(c, *r.state, true)
		case p != nil && p.present:
			*s = newClusterStatus(c, p.State, p.alive)
		default:
			*s = newClusterStatus(c, State{}, false)
		}
		if r.seats.won && !r.spec.Rules.Observe && !slices.Contains(r.active, c.Name) {
			s.LeftRunning = keysOf(s.Workloads, func(w contract.Workload) bool { return w.Running && w.Strategy != contract.DestroyBeforeCreate })
		}
		ranking := r.plan.result.Ranking
		if at := slices.IndexFunc(ranking, func(rank placement.Rank) bool { return rank.Cluster == c.Name }); at >= 0 && r.env.Leader {
			s.Reason = ranking[at].Reason
			if ranking[at].Eligible {
				s.Rank = at + 1
			}
		}
	}
	slices.SortStableFunc(all, func(a, b ClusterStatus) int {
		if a.Rank == 0 || b.Rank == 0 {
			return b.Rank - a.Rank
		}
		return a.Rank - b.Rank
	})
	return all
}

func (r reporter) differences() []string {
	var found []string
	for _, c := range r.spec.Clusters {
		switch p := r.peers.get(c.Name); {
		case p == nil || !p.alive:
		case !p.present:
			found = append(found, c.Name+" lacks the group")
		case p.Digest != r.spec.Digest:
			found = append(found, c.Name+" has a different group spec")
		case p.PolicyDigest != r.spec.PolicyDigest:
			found = append(found, c.Name+" has a different policy")
		}
	}
	return found
}

// missingWorkloads compares each cluster with the first active one.
func (r reporter) missingWorkloads() []string {
	reported := func(name string) ([]contract.Workload, bool) {
		if p := r.peers.get(name); p != nil {
			return p.Workloads, p.present && p.Reported
		}
		return r.local.report.Workloads, name == r.self && r.local.reported()
	}
	if len(r.active) == 0 {
		return nil
	}
	active := r.active[0]
	wanted, known := reported(active)
	var found, lacks []string
	if len(r.history.moves) > 0 && r.history.moves[0].To == active && known { // A move may have left workloads behind.
		before, _ := reported(r.history.moves[0].From)
		// A Job may have been deleted here once it had finished.
		left := slices.DeleteFunc(missingKeys(before, wanted), func(key string) bool { return strings.HasPrefix(key, "Job/") })
		// What a silent cluster had may since have been deleted on purpose, so that counts only if no more than schedules run.
		serves := slices.ContainsFunc(wanted, func(w contract.Workload) bool { return !w.Scheduled })
		if from := r.history.moves[0].From; len(left) > 0 && (from == r.self || r.peers.get(from).live() || !serves) {
			found = append(found, fmt.Sprintf("%s is active, but lacks %s, which %s has", active, ListFew(left), r.history.moves[0].From))
		}
	}
	compared := wanted // Standbys mostly share one list.
	for _, c := range r.spec.Clusters {
		has, known := reported(c.Name)
		if !known {
			continue
		}
		if !identical(has, compared) {
			compared, lacks = has, missingKeys(wanted, has)
		}
		if len(lacks) > 0 {
			found = append(found, c.Name+" lacks "+ListFew(lacks))
		}
	}
	return found
}
