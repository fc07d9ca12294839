package page

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/view"
)

const (
	maxMoves    = 50
	maxProblems = 20
	// maxMatrixMembers is the largest fleet whose links are drawn as a matrix. For a larger one, only broken links are listed.
	maxMatrixMembers = 24
)

// A model is what the page shows.
type model struct {
	view.View
	now time.Time
	// severity is that of the worst problem. omitted counts the problems that are not listed.
	severity view.Severity
	problems []view.Finding
	omitted  int
	// clusters are the columns of the groups' table.
	clusters []string
	moves    []view.Move
}

func newModel(v view.View, now time.Time) model {
	p := model{View: v, now: now.UTC(), severity: view.OK}
	problems, moves := view.Problems(v.Diagnose(now)), v.Moves()
	if len(problems) > 0 {
		p.severity = problems[0].Severity
	}
	p.problems, p.omitted = problems[:min(len(problems), maxProblems)], max(0, len(problems)-maxProblems)
	p.moves = moves[:min(len(moves), maxMoves)]
	used := map[string]bool{}
	for _, g := range v.Groups {
		for _, c := range g.Clusters {
			used[c.Name] = true
		}
	}
	for _, m := range v.Members {
		if used[m.Name] {
			p.clusters = append(p.clusters, m.Name)
		}
	}
	return p
}

func (p model) headline() string {
	switch {
	case p.severity == view.OK:
		return "All is well"
	case slices.ContainsFunc(p.Groups, func(g view.Group) bool { return g.State.Severity() == view.Failure }),
		p.severity == view.Failure && p.problems[0].Check == "running":
		return "A group is not running as it should"
	case p.severity == view.Failure:
		return "At risk"
	default:
		return "Needs attention"
	}
}
