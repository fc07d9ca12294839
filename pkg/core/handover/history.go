package handover

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

const (
	keptMoves = 10
	// maxInput is for all of a group's moves together, and the newest have it first.
	// It keeps gossip small, and status far below the size limit of an object.
	maxInput = 32 << 10
	// fewClusters is the most that repeat each other's inputs. Of more, each gossips only its own.
	fewClusters = 8
	// reportTimeout is how long a new holder waits for a last report that is on its way.
	reportTimeout = 3 * time.Second
	// clockSlack covers wall clocks that differ a little, and a pod that was just starting.
	clockSlack = 2 * time.Second
)

// Cause is why a group moved.
type Cause string

// The causes.
const (
	CauseFirst     Cause = "First"
	CauseLost      Cause = "Lost"
	CauseUnhealthy Cause = "Unhealthy"
	CausePolicy    Cause = "Policy"
	CauseDNS       Cause = "DNS"
	CauseOrder     Cause = "Order"
	CauseForce     Cause = "Force"
)

func (c Cause) damped() bool { return c == CauseUnhealthy || c == CausePolicy }

// Move records that a cluster took a seat. The winner writes it, and every
// cluster gossips and stores all that it has heard of.
type Move struct {
	// Number counts the group's moves, and orders them whatever the clocks say.
	Number uint64 `json:"number"`
	Seat   int    `json:"seat,omitempty"`
	Term   uint64 `json:"term"`
	// At and UnknownUntil are in seconds since the epoch.
	At      int64  `json:"at"`
	From    string `json:"from,omitempty"`
	To      string `json:"to"`
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
	// Settled says that the move no longer counts against the attempts.
	Settled bool `json:"settled,omitempty"`
	// UnknownUntil is set if From never confirmed that it stopped.
	UnknownUntil int64 `json:"unknownUntil,omitempty"`
	// Input is the policy's input, as JSON.
	Input string `json:"input,omitempty"`

	Outcome Outcome `json:"outcome,omitzero"`
}

func (m Move) input() placement.Move {
	return placement.Move{At: m.At * int64(time.Second), From: m.From, To: m.To, Cause: string(m.Cause)}
}

func newestFirst(a, b Move) int {
	return cmp.Or(cmp.Compare(b.Number, a.Number), cmp.Compare(b.Seat, a.Seat), cmp.Compare(b.Term, a.Term), cmp.Compare(b.To, a.To))
}

// mergeMoves merges moves into the history. But for which inputs fit, the result does not depend on their order.
func (g *Group) mergeMoves(moves ...Move) {
	for _, m := range moves {
		i, found := slices.BinarySearchFunc(g.history, m, newestFirst)
		switch {
		case found:
			old := g.history[i]
			old.Settled, old.Input, old.Outcome = old.Settled || m.Settled, cmp.Or(old.Input, m.Input), old.Outcome.merge(m.Outcome)
			if old != g.history[i] {
				g.history = keep(g.history, trim(slices.Replace(slices.Clone(g.history), i, i+1, old)))
			}
		case i < keptMoves:
			g.history = trim(slices.Insert(slices.Clone(g.history), i, m))
		}
	}
}

// trim cuts a history down, in place, to what is kept.
func trim(history []Move) []Move {
	history, room := history[:min(len(history), keptMoves)], maxInput
	for i := range history {
		if m := &history[i]; len(m.Input) > room {
			m.Input = ""
		} else {
			room -= len(m.Input)
		}
	}
	return history
}

func (g *Group) historyToTell() []Move {
	if len(g.spec.Clusters) <= fewClusters {
		return g.history
	}
	if !identical(g.toldOf, g.history) {
		told := slices.Clone(g.history)
		for i := range told {
			if told[i].To != g.self {
				told[i].Input = ""
			}
		}
		g.told, g.toldOf = keep(g.told, told), g.history
	}
	return g.told
}

// LatestMove is the number of the group's latest move, or 0.
func (g *Group) LatestMove() uint64 {
	if len(g.history) == 0 {
		return 0
	}
	return g.history[0].Number
}

// inherited says that this tenure's move is recorded, with all that the last holder had to say.
func (g *Group) inherited() bool {
	m := g.memory.Move
	return g.mine >= 0 && m.Seat == g.mine && m.Term == g.own().Holding.Base.Since
}

// record writes down how this cluster came by its seat.
func (g *Group) record() {
	if g.inherited() {
		g.waitingSince = 0
		g.follow()
		return
	}
	own := g.own()
	m := Move{Number: g.LatestMove() + 1, Seat: g.mine, Term: own.Holding.Base.Since, At: g.env.Wall.Unix(), From: own.Holding.From.Name(), To: g.self}
	var h Handover
	from := g.peer(m.From)
	if from != nil {
		h = from.Handover
	} else if own.Holding.From == g.node.Self() {
		h = g.memory.Handover
	}
	if h.Seat != m.Seat || h.Since != own.Holding.FromSince {
		h = Handover{}
	}
	again := own.Holding.From == g.node.Self() && g.memory.Move.Term == own.Holding.FromSince
	confirmed := m.From == "" || h.Stopped || again
	unheard := from == nil && m.From != g.self // This process may have only just started.
	coming := (unheard || from.live() && (h.Since != 0 || own.FromEnded)) && !g.forced()
	if !confirmed && coming && g.since(&g.waitingSince, true) < reportTimeout {
		return
	}
	if !confirmed || g.forced() {
		m.UnknownUntil = g.unknownUntil(own, from).Unix()
	}
	m.Cause, m.Message = g.explain(m.From, h)
	m.Outcome = g.firstOutcome(m, own, h)
	g.memory.Move = m
	g.node.Touch()
	if input, err := json.Marshal(g.campaigned); err == nil && g.campaigned.Version != 0 {
		m.Input = string(input)
	}
	g.mergeMoves(m)
}

// unknownUntil is the last moment at which a silent holder may have started work.
func (g *Group) unknownUntil(own place, from *peer) time.Time {
	switch {
	case g.forced():
		return g.env.Orders.Force.At
	case own.FromEnded: // Perhaps only a moment ago, and by its own clock.
		return g.env.Wall.Add(clockSlack)
	case own.FromRenewedAt == 0 || from == nil:
		return g.env.Wall
	}
	lapsed := own.FromRenewedAt.Add(max(from.TTL, g.spec.TTL) + clockSlack)
	return g.env.Wall.Add(min(0, lapsed.Sub(g.env.Now)))
}

// unreportedUntil is the last moment at which a move's old holder may have started
// work that this process has no report of, or zero. The move outlasts a restart,
// and the report does not.
func (g *Group) unreportedUntil(m Move) int64 {
	if p := g.peer(m.From); m.UnknownUntil != 0 || m.From == "" || m.From == g.self || p != nil && p.reportedTo >= m.Number {
		return m.UnknownUntil
	}
	return m.At + int64(clockSlack/time.Second)
}

func (g *Group) explain(from string, h Handover) (Cause, string) {
	switch {
	case g.forced():
		return CauseForce, "an operator forced it onto " + g.self
	case len(g.held) > 1:
		return CauseOrder, "maxActive was lowered, and it kept running"
	case from == "" && g.spec.FollowDNS:
		return CauseFirst, "DNS leads to " + g.self
	case from == "":
		return CauseFirst, "first decision: " + g.firstReason()
	case h.Since == 0:
		return CauseLost, from + " stopped renewing its lease"
	case h.CannotStop != "" && from == g.self:
		return h.Cause, h.Message + ", but " + from + " could not stop its pods, and took the group back: " + h.CannotStop
	case h.To == "":
		return CausePolicy, "the policy started it again"
	case h.To != g.self:
		return h.Cause, h.Message + "; " + h.To + " did not take over"
	default:
		return h.Cause, h.Message
	}
}

// firstReason is drawn from the input that the cluster campaigned on, as the
// policy's present answer only says that an active stays.
func (g *Group) firstReason() string {
	for _, c := range g.campaigned.Clusters {
		if c.Name == g.self && c.Running > 0 {
			return g.self + " already runs its workloads"
		}
	}
	return "the policy chose " + g.self
}

// spent counts the attempts that ill health has used.
func (g *Group) spent() int {
	count := 0
	for _, m := range g.history {
		if m.Cause == CauseUnhealthy && !m.Settled {
			count++
		}
	}
	return count
}

func (g *Group) failures(cluster string) int {
	count := 0
	for _, m := range g.history {
		if m.Cause == CauseUnhealthy && !m.Settled && m.From == cluster {
			count++
		}
	}
	return count
}

// undamped says whether the budget and the time since the last move allow another.
func (g *Group) undamped(cause Cause) bool {
	d, spent := g.spec.Damping, g.spent()
	if cause == CauseUnhealthy && spent >= d.Attempts {
		g.block(ReasonBudgetSpent, "%s is unhealthy, but bad health has already moved the group %d times, which is the limit; mend the cause, then switch or reset the group", g.self, d.Attempts)
		return false
	}
	if !g.inherited() {
		return !g.running()
	}
	if len(g.history) == 0 || g.history[0].Cause == CauseFirst {
		return true
	}
	// The move was timed by another cluster's clock, which may be far ahead.
	if g.dampedMove != g.LatestMove() {
		g.dampedMove, g.dampedSince = g.LatestMove(), g.env.Wall.Unix()
	}
	until := time.Unix(min(g.history[0].At, g.dampedSince), 0).Add(d.MinInterval << max(0, spent-1))
	if g.env.Wall.Before(until) {
		g.block(ReasonDamped, "the group moved lately, and stays until %s", until.UTC().Format(time.RFC3339))
		return false
	}
	return true
}

// refill restores the attempts once every active has been well for long enough.
func (g *Group) refill() {
	good := g.phase == Active && g.health != nil && len(g.health.Unhealthy) == 0
	for _, p := range g.places {
		if other := g.peer(p.holder); other != nil && p.filled() {
			good = good && other.Phase == Active && len(other.Health.Unhealthy) == 0
		}
	}
	if g.since(&g.goodSince, good) >= g.spec.Damping.RefillAfter && good {
		g.Reset()
	}
}

// Reset refills the attempts. The other clusters learn of it with the history.
func (g *Group) Reset() {
	for _, m := range g.history {
		if m.Cause == CauseUnhealthy && !m.Settled {
			m.Settled = true
			g.mergeMoves(m)
		}
	}
}
