package handover

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

// Reason is a stable name for what blocks a group.
type Reason string

// The reasons.
const (
	ReasonNoFleet      Reason = "NoFleet"
	ReasonNoClusters   Reason = "NoClusters"
	ReasonOverLimit    Reason = "OverLimit"
	ReasonAwaiting     Reason = "AwaitingClusters"
	ReasonNoQuorum     Reason = "NoQuorum"
	ReasonPolicyError  Reason = "PolicyError"
	ReasonPaused       Reason = "Paused"
	ReasonForced       Reason = "Forced"
	ReasonPinned       Reason = "Pinned"
	ReasonHeld         Reason = "SeatStillHeld"
	ReasonNoFitStandby Reason = "NoFitStandby"
	ReasonNoSuccessor  Reason = "NoSuccessor"
	ReasonBudgetSpent  Reason = "BudgetSpent"
	ReasonDamped       Reason = "Damped"
	ReasonOneAtATime   Reason = "OneAtATime"
	ReasonCannotStop   Reason = "CannotStop"
	ReasonStopping     Reason = "Stopping"
)

// Block says what keeps a group from moving. The zero Block means that nothing does.
type Block struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (g *Group) block(reason Reason, format string, args ...any) {
	g.blocked = Block{reason, fmt.Sprintf(format, args...)}
}

// Status is a group as people should see it. Nothing in it changes at rest.
type Status struct {
	// Self is the cluster that sees it, and empty for a witness.
	Self    string
	Name    string
	Observe bool
	Phase   Phase
	Active  []string
	// Seats is how many clusters may be active.
	Seats int
	Term  uint64
	// Why is set where no move explains Active: under force, and with DNS alone.
	Why          string
	Blocked      Block
	AttemptsLeft int
	// Alone says that DNS alone decides, so that there are no peers to speak of.
	Alone       bool
	PolicyError string
	// Differences says how other clusters' specs and policies differ from this one's.
	Differences []string
	// Missing says which of the active's workloads other clusters lack.
	Missing []string
	// Vacated says why the last holder gave its seat up, if it did.
	Vacated string

	Clusters []ClusterStatus
	History  []Move
	Outages  []Outage
	// Takeover is zero unless the group only waits for a lease to run out.
	Takeover Takeover
	// Report is empty until the enforcers have reported.
	Report contract.Report
}

// ClusterStatus is one cluster's standing.
type ClusterStatus struct {
	placement.Cluster
	Phase Phase
	// Rank counts from 1, and is 0 if the cluster is not eligible.
	Rank   int
	Reason string
	Checks []placement.Check
	// LeftRunning has the keys of what it last reported running without a seat.
	LeftRunning []string
	// Silent says that its gossip does not arrive, so that what follows is its last word.
	Silent bool
	// Workloads is known if Reported.
	Reported  bool
	Workloads []contract.Workload
	Enforcement
}

func summarize(r contract.Report) Enforcement {
	e := Enforcement{StopTime: r.StopTime, Unguarded: r.Guards.Unguarded, GuardFault: len(r.Guards.Faults) > 0}
	if len(r.Problems) > 0 {
		e.Problem = r.Problems[0].Reason
	}
	return e
}

func standing(c placement.Cluster, last State, live bool) ClusterStatus {
	s := ClusterStatus{Cluster: c, Silent: !live, Reported: last.Reported, Workloads: last.Workloads, Enforcement: last.Enforcement}
	if s.FitFor = 0; live {
		s.Phase, s.Checks = last.Phase, last.Health.Checks
	}
	return s
}

// Overhear describes a group from what the clusters say of themselves, with no word from the voters.
func Overhear(key string, states map[string]State, alive map[string]bool) Status {
	var g Group
	s := Status{Seats: 1}
	s.Name, s.Observe = strings.CutSuffix(key, observed)
	for _, name := range slices.Sorted(maps.Keys(states)) {
		state, c := states[name], placement.Cluster{Name: name, Live: alive[name]}
		if c.Live {
			c.Unhealthy, c.Unfit = state.Health.Unhealthy, state.Health.Unfit
			if state.Unready != "" {
				c.Unfit = append(slices.Clip(c.Unfit), state.Unready)
			}
			if state.Phase.holds() || state.Phase == Forced {
				s.Active = append(s.Active, name)
			}
		}
		s.Clusters, s.Seats, s.Term = append(s.Clusters, standing(c, state, c.Live)), max(s.Seats, state.MaxActive), max(s.Term, state.Base.Term)
		g.Recall(Past{state.History, state.Outages})
	}
	s.History, s.Outages = g.history, g.outages
	return s
}

// Fit says whether the cluster could take a seat.
func (c ClusterStatus) Fit() bool { return fit(c.Cluster) }

// Term is the highest term won for any of the group's seats.
func (g *Group) Term() uint64 {
	var term uint64
	for _, p := range g.places {
		term = max(term, p.Base.Term)
	}
	return term
}

// Settled says whether the group's seats have the voters that the Fleet wants.
func (g *Group) Settled() bool {
	return !slices.ContainsFunc(g.places[:min(g.seats, len(g.places))], func(p place) bool { return p.Base.Term > 0 && !g.node.Wanted(p.Base.Sets) })
}

// StatusFingerprint is equal for as long as Status is, and far cheaper to take.
type StatusFingerprint struct {
	Phase                        Phase
	inputs, question, term       uint64
	seats                        int
	speaking                     bool
	blocked                      Block
	history                      *Move
	forcedOnto, vacated, unready string
}

// StatusFingerprint is as of the last step.
func (g *Group) StatusFingerprint() StatusFingerprint {
	glance := StatusFingerprint{
		Phase: g.phase, inputs: g.inputs, question: g.changed, term: g.Term(), seats: g.seats,
		speaking: g.env.Speaking, blocked: g.whatBlocks(), vacated: g.vacated(), unready: g.unready,
	}
	if len(g.history) > 0 {
		glance.history = &g.history[0]
	}
	if f := g.env.Orders.Force; f != nil {
		glance.forcedOnto = f.Cluster
	}
	return glance
}

func (g *Group) vacated() (why string) {
	for _, p := range g.places {
		if p.handover != nil {
			why = p.handover.Message
		}
	}
	return why
}

// Status describes the group as of its last step. Only the speaker's has ranks, and all that blocks it.
func (g *Group) Status() Status {
	s := Status{
		Self: g.self, Name: g.spec.Name, Observe: g.spec.Rules.Observe, Phase: g.phase, Active: g.verdict.Active, Seats: g.seats, Term: g.Term(),
		AttemptsLeft: max(0, g.spec.Damping.Attempts-g.spent()), History: g.history, Outages: g.outages, Report: g.report, Alone: g.followsDNSAlone(),
	}
	if s.Alone {
		if g.dns != "" {
			s.Why = "DNS leads to " + g.dns
		}
		return s
	}
	if f := g.env.Orders.Force; f != nil {
		s.Why = "an operator forced it onto " + f.Cluster
	}
	if g.policyErr != nil {
		s.PolicyError = g.policyErr.Error()
	} else if g.health != nil {
		s.PolicyError = g.health.Error
	}
	s.Clusters, s.Differences, s.Missing = g.standings(), g.differences(), g.missingWorkloads()
	s.Blocked, s.Vacated = g.whatBlocks(), g.vacated()
	if s.Blocked.Reason == ReasonHeld {
		s.Takeover = g.takeover
	}
	return s
}

func (g *Group) standings() []ClusterStatus {
	clusters := g.clusters
	if !g.env.Speaking {
		view := *g
		view.unready, clusters = "", nil // That is the speaker's to judge.
		for _, listed := range g.spec.Clusters {
			clusters = append(clusters, view.describe(listed))
		}
	}
	all := make([]ClusterStatus, len(clusters))
	for i, c := range clusters {
		switch p := g.peer(c.Name); {
		case c.Name == g.self:
			all[i] = standing(c, g.state, true)
		case p != nil && p.present:
			all[i] = standing(c, p.State, p.alive)
		default:
			all[i] = standing(c, State{}, false)
		}
		all[i].LeftRunning = g.leftRunning(c.Name)
		if at := slices.IndexFunc(g.result.Ranking, func(r placement.Rank) bool { return r.Cluster == c.Name }); at >= 0 && g.env.Speaking {
			if all[i].Reason = g.result.Ranking[at].Reason; g.result.Ranking[at].Eligible {
				all[i].Rank = at + 1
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

func (g *Group) differences() []string {
	var found []string
	for _, c := range g.spec.Clusters {
		switch p := g.peer(c.Name); {
		case p == nil || !p.alive:
		case !p.present:
			found = append(found, c.Name+" lacks the group")
		case p.Digest != g.spec.Digest:
			found = append(found, c.Name+" has a different group spec")
		case p.PolicyDigest != g.spec.PolicyDigest:
			found = append(found, c.Name+" has a different policy")
		}
	}
	return found
}

// missingWorkloads compares each cluster with the first active one.
func (g *Group) missingWorkloads() []string {
	reported := func(name string) ([]contract.Workload, bool) {
		if p := g.peer(name); p != nil {
			return p.Workloads, p.present && p.Reported
		}
		return g.report.Workloads, name == g.self && g.report.Group != ""
	}
	if len(g.verdict.Active) == 0 {
		return nil
	}
	active := g.verdict.Active[0]
	wanted, known := reported(active)
	var found, lacks []string
	if len(g.history) > 0 && g.history[0].To == active && known { // A move may have left workloads behind.
		before, _ := reported(g.history[0].From)
		// A Job may have been deleted here once it had finished.
		left := slices.DeleteFunc(lacking(before, wanted), func(key string) bool { return strings.HasPrefix(key, "Job/") })
		// What a silent cluster had may since have been deleted on purpose, so that counts only if no more than schedules run.
		serves := slices.ContainsFunc(wanted, func(w contract.Workload) bool { return !w.Scheduled })
		if from := g.history[0].From; len(left) > 0 && (from == g.self || g.peer(from).live() || !serves) {
			found = append(found, fmt.Sprintf("%s is active, but lacks %s, which %s has", active, Some(left), g.history[0].From))
		}
	}
	compared := wanted // Standbys mostly share one list.
	for _, c := range g.spec.Clusters {
		has, known := reported(c.Name)
		if !known {
			continue
		}
		if !identical(has, compared) {
			compared, lacks = has, lacking(wanted, has)
		}
		if len(lacks) > 0 {
			found = append(found, c.Name+" lacks "+Some(lacks))
		}
	}
	return found
}

// lacking returns the keys that has lacks. Both lists are sorted.
func lacking(wanted, has []contract.Workload) (keys []string) {
	for i := range wanted {
		key := wanted[i].Key
		for len(has) > 0 && has[0].Key < key {
			has = has[1:]
		}
		if len(has) == 0 || has[0].Key != key {
			keys = append(keys, key)
		}
	}
	return keys
}

// Some lists the first few items, and counts the rest.
func Some(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

func (g *Group) whatBlocks() Block {
	say := func(reason Reason, format string, args ...any) Block {
		return Block{reason, fmt.Sprintf(format, args...)}
	}
	orders, stuck := g.env.Orders, g.Stuck("")
	switch {
	case stuck != "" && orders.Force == nil:
		return Block{ReasonCannotStop, stuck}
	case g.spec.NoFleet:
		return say(ReasonNoFleet, "this cluster has no Fleet that lists it; apply one")
	case len(g.spec.Clusters) == 0:
		return say(ReasonNoClusters, "none of the Fleet's clusters matches the group's clusters or clusterSelector")
	case g.spec.OverLimit && orders.Force == nil:
		return say(ReasonOverLimit, "the group is past a limit in this cluster, which will not take it over; the condition SpecValid says which")
	case orders.Force != nil:
		return say(ReasonForced, "%s runs it by force until a quorum returns; resume the group to end that", orders.Force.Cluster)
	case !g.won && g.missing != nil:
		return say(ReasonNoQuorum, "the first decision needs every voter, and waits for %s", Some(g.missing))
	case !g.won && len(g.awaited()) > 0:
		return say(ReasonAwaiting, "the first decision waits for %s", Some(g.whyAwaited()))
	case g.missing != nil:
		return Block{ReasonNoQuorum, g.withoutQuorum()}
	case g.blocked != Block{}:
		return g.blocked
	case orders.Pause != nil:
		return say(ReasonPaused, "an operator paused it in %s", orders.Pause.By)
	case g.policyErr != nil:
		return say(ReasonPolicyError, "nothing moves while the policy fails: %v", g.policyErr)
	}
	for _, p := range g.places {
		c, other := g.cluster(p.holder), g.peer(p.holder)
		switch {
		case p.Pinned && !p.Mine:
			return say(ReasonPinned, "the group was deleted in %s, which may still run it. Apply it there again, or stop it there and place a Force order", p.holder)
		case other.live() && other.Blocked != Block{}:
			return other.Blocked
		case g.takeover.From != "" && g.takeover.From == p.Base.Holder.Name():
			return Block{ReasonHeld, g.takeover.Describe(time.Time{})}
		case p.filled() && len(c.Unhealthy) > 0 && slices.Contains(g.wanted, p.holder):
			return say(ReasonNoFitStandby, "%s is unhealthy, and stays as the policy finds no cluster to take over: %s", p.holder, Some(c.Unhealthy))
		}
	}
	return Block{}
}

func (g *Group) whyAwaited() []string {
	awaited := g.awaited()
	for i, name := range awaited {
		switch p := g.peer(name); {
		case name == g.self:
			awaited[i] += " (" + g.unready + ")"
		case p.live():
			awaited[i] += " (" + p.Unready + ")"
		default:
			awaited[i] += " (it is unreachable, or lacks the group)"
		}
	}
	return awaited
}
