package seat

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

// A store that was restored from a snapshot has forgotten promises, and must
// become a new voter (C5). It cannot tell by itself, so the others remember how
// far it had got, and say so in every message.

const (
	keptRuns    = 32
	keptRetired = 4
	// warmUp is how long a starting voter waits for the others to check its store.
	warmUp = time.Second
)

// Mark names one write of a store. The count alone would not do: a restored
// store goes on writing, and soon passes the count that the others remember.
type Mark struct {
	// Run is drawn at random each time that a leader starts.
	Run    uint32 `json:"run"`
	Writes uint64 `json:"writes"`
}

// run is the writes that one leader made.
type run struct {
	Run   uint32 `json:"run"`
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// Memory is what one member remembers of another's store.
type Memory struct {
	Member MemberID `json:"member"`
	Mark   Mark     `json:"mark"`
	// Retired are the stores that it had before, oldest first. A second restore could bring one back.
	Retired Set `json:"retired,omitempty"`
}

// peer is another member, or this one as its own voter.
type peer struct {
	Memory
	heardAt clock.Time
	// checkedUs says that the member has checked this store since this replica began to lead.
	checkedUs bool
}

func (n *Node) peer(name string) *peer {
	p := n.peers[name]
	if p == nil {
		p = &peer{}
		n.peers[name] = p
	}
	return p
}

func (m Memory) retired(id MemberID) bool {
	return slices.Contains(slices.Collect(m.Retired.Members()), id)
}

// recordReply notes which store answered, and reports whether its answers count. It
// learns only from replies, because the request showed that store what was
// remembered of it, and gave it the chance to notice.
func (n *Node) recordReply(now clock.Time, out Outgoing, reply Reply) bool {
	p, seen := n.peer(out.To), out.Request.Seen
	switch {
	case p.Member == reply.From:
		if reply.Mark.Writes > p.Mark.Writes && (seen.Mark == p.Mark || reply.Mark.Run == p.Mark.Run) {
			p.Mark = reply.Mark
		}
	case seen.Member != p.Member || p.retired(reply.From):
		return false // A late reply, from before the change.
	default:
		p.Memory = Memory{Member: reply.From, Mark: reply.Mark, Retired: retire(p.Retired, p.Member)}
		n.RequestWrite()
	}
	if !p.answers(now) {
		for _, c := range n.sorted {
			n.markChanged(c)
		}
	}
	p.heardAt = now
	return true
}

// retire appends a store's id to a list, which is kept in order of age and so is not made by NewSet.
func retire(retired Set, id MemberID) Set {
	ids := strings.FieldsFunc(string(retired)+","+string(id), func(r rune) bool { return r == ',' })
	return Set(strings.Join(ids[max(0, len(ids)-keptRetired):], ","))
}

// checkStore checks this store against what the named member remembers of it. A replica
// whose Lease has lapsed does not check, as later writes may be its successor's.
func (n *Node) checkStore(now clock.Time, name string, seen Memory) {
	if !n.Voting(now) {
		return
	}
	if seen.retired(n.self) || seen.Member == n.self && n.lacksWrite(seen.Mark) {
		n.resetIdentity()
	}
	if now < n.warmUpUntil && !n.peer(name).checkedUs {
		n.peer(name).checkedUs = true
		if !slices.ContainsFunc(n.voters, func(v string) bool { return v != n.name && !n.peer(v).checkedUs }) {
			n.warmUpUntil = now
			n.nextRound, n.next = 0, 0
		}
	}
}

// lacksWrite reports whether a mark names a write that this store has lost in a restore.
func (n *Node) lacksWrite(m Mark) bool {
	for _, r := range n.runs {
		if r.Run == m.Run {
			return m.Writes > r.Last
		}
	}
	return m.Writes >= n.runs[0].First
}

// checkBase checks this store against a base that a voter has. A win is stored
// before it is used, so a higher term of its own tenure is one that it has lost.
func (n *Node) checkBase(now clock.Time, c *seatState, b Base) {
	if n.Voting(now) && c.held != nil && b.Holder == n.self && b.Since == c.held.Base.Since && b.Term > c.held.Base.Term {
		n.resetIdentity()
	}
}

// resetIdentity makes this a new store, which has promised nothing and holds nothing.
func (n *Node) resetIdentity() {
	n.self = MemberID(fmt.Sprintf("%s/%012x", n.name, n.rand.Uint64()>>16))
	n.runs, n.records = nil, 0
	n.beginRun()
	for _, c := range n.sorted {
		c.vote, c.pendingVote = vote{}, nil
		n.drop(c)
	}
	n.outbox = nil
}

func (n *Node) beginRun() {
	n.firstWrite = n.RequestWrite()
	n.runs = append(slices.Clone(n.runs[max(0, len(n.runs)-keptRuns+1):]), run{Run: n.rand.Uint32(), First: n.firstWrite})
}

// wanted is the set that the Fleet wants, or "" if one of its voters has never answered.
func (n *Node) wanted() Set { return n.identify(n.voters) }

// identify returns the named members as a set, or "" if one has never answered.
func (n *Node) identify(names []string) Set {
	ids := make([]MemberID, len(names))
	for i, name := range names {
		if ids[i] = n.peer(name).Member; ids[i] == "" {
			return ""
		}
	}
	return NewSet(ids...)
}

// reached returns the members that answered lately.
func (n *Node) reached(now clock.Time) []MemberID {
	var ids []MemberID
	for _, p := range n.peers {
		if p.answers(now) {
			ids = append(ids, p.Member)
		}
	}
	return ids
}
