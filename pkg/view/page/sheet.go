package page

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/view"
)

const (
	maxMoves    = 50
	maxProblems = 20
	// maxMatrix is the most members whose links are drawn. Beyond it, only the broken ones are listed.
	maxMatrix = 24
)

// A sheet is what the page shows.
type sheet struct {
	view.View
	now time.Time
	// severity is that of the worst problem, and more counts those that are not listed.
	severity view.Severity
	problems []view.Finding
	more     int
	// clusters are the columns of the groups' table.
	clusters []string
	latest   []view.Move
	witness  bool
}

func newSheet(v view.View, now time.Time) sheet {
	s := sheet{View: v, now: now.UTC(), severity: view.OK}
	problems, moves := view.Problems(v.Diagnose(now)), v.Moves()
	if len(problems) > 0 {
		s.severity = problems[0].Severity
	}
	s.problems, s.more = problems[:min(len(problems), maxProblems)], max(0, len(problems)-maxProblems)
	s.latest = moves[:min(len(moves), maxMoves)]
	used := map[string]bool{}
	for _, g := range v.Groups {
		for _, c := range g.Clusters {
			used[c.Name] = true
		}
	}
	for _, m := range v.Members {
		if s.witness = s.witness || m.Witness && m.Name == v.Self; used[m.Name] {
			s.clusters = append(s.clusters, m.Name)
		}
	}
	return s
}

func (s sheet) headline() string {
	switch {
	case s.severity == view.OK:
		return "All is well"
	case slices.ContainsFunc(s.Groups, func(g view.Group) bool { return g.State.Severity() == view.Failure }),
		s.severity == view.Failure && s.problems[0].Check == "running":
		return "A group is not running as it should"
	case s.severity == view.Failure:
		return "At risk"
	default:
		return "Needs attention"
	}
}

func (s sheet) since(g view.Group) string {
	if g.Since == nil {
		return ""
	}
	return "for " + duration.HumanDuration(max(0, s.now.Sub(g.Since.Time)))
}

// A cell is one cluster's part in one group.
type cell struct {
	phase, workloads, trouble string
	// class is how it looks.
	class string
}

func newCell(g view.Group, cluster string) (_ cell, listed bool) {
	i := slices.IndexFunc(g.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Name == cluster })
	if i < 0 {
		return cell{}, false
	}
	c := g.Clusters[i]
	out := cell{phase: c.Phase, workloads: view.Workloads(c), trouble: view.Trouble(c)}
	switch phase := handover.Phase(c.Phase); {
	case c.Silent:
		out.phase, out.trouble, out.class = "Not heard from", "", "silent"
	case len(c.Unhealthy) > 0, phase == handover.Lapsed, g.State == view.TooMany && slices.Contains(g.Running, cluster):
		out.class = "failure"
	case phase == handover.Active:
		out.class = "ok"
	case phase != handover.Standby, len(c.Unfit) > 0:
		out.class = "warning"
	}
	return out, true
}
