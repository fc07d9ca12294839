package handover

import (
	"cmp"
	"fmt"
)

// lastHolder names the cluster that last won the seat which this one would need.
func (g *Group) lastHolder() string { return g.places[g.nextSeat()].Base.Holder.Name() }

// withoutQuorum says what a cluster that lacks votes knows of the group, and what it cannot know.
func (g *Group) withoutQuorum() string {
	missing, last := Some(g.missing), g.lastHolder()
	switch other := g.peer(last); {
	case g.running():
		return fmt.Sprintf("it runs in %s, but cannot move without the votes of %s", g.self, missing)
	case other.live() && other.Phase.holds():
		return fmt.Sprintf("it runs in %s, but %s could not take it over without the votes of %s", last, g.self, missing)
	case last == g.self || other.live():
		return fmt.Sprintf("%s ran it last, and stops the pods that must not run twice, as there is no quorum without %s. %s cannot tell whether another cluster has taken over", last, missing, g.self)
	case last == "":
		return "there is no quorum without " + missing
	}
	return fmt.Sprintf("there is no quorum without %s. It last ran in %s, and %s cannot tell whether it still runs there or in another cluster", missing, last, g.self)
}

// QuorumAdvice is the next step in a cluster that has no quorum. last ran the group last, and unreached are the members that do not answer.
// A cluster that is cut off sees the same as one whose peers have died, so only a person can tell whether force is safe.
func QuorumAdvice(group, self, last string, lastAnswers bool, unreached []string) string {
	force := fmt.Sprintf("kubectl baton force %s --to %s", group, self)
	switch {
	case last == self:
		return fmt.Sprintf("Ask another cluster, with --context: if it has a quorum, it takes over by itself. If the others (%s) are really down, bring one back, or run the group here again: %s",
			Some(unreached), force)
	case lastAnswers:
		return fmt.Sprintf("Bring back %s. Until then, do not force it here: ask %s, which ran it last, with --context", Some(unreached), last)
	}
	return fmt.Sprintf("Do not force it yet, as this cluster may be the one that is cut off. Run kubectl baton status in %s, with --context. "+
		"Only if you have confirmed that the others (%s) are down, and not just unreachable from here: %s", cmp.Or(last, "another cluster"), Some(unreached), force)
}
