package status

import (
	"cmp"
	"slices"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

const (
	// reasonUnproven makes the condition StandbyReady Unknown.
	reasonUnproven = "Unproven"
	// reasonTakeoverFailed is that of a standby whose last takeover failed.
	reasonTakeoverFailed = "TakeoverFailed"
)

func rehearsal(c handover.ClusterStatus) *v1alpha1.Rehearsal {
	if c.Rehearsed.Outcome == "" && !c.Rehearsed.TakeoverFailed {
		return nil
	}
	r := &v1alpha1.Rehearsal{Outcome: string(cmp.Or(c.Rehearsed.Outcome, contract.Unknown)), Failures: toInt32(c.Rehearsed.Failures)}
	for _, f := range c.Findings {
		r.Findings = append(r.Findings, v1alpha1.RehearsalFinding{Workload: f.Workload, Outcome: string(f.Outcome), Reason: f.Reason, Message: cleanMessage(f.Message)})
	}
	if c.Rehearsed.TakeoverFailed {
		r.FailedTakeover = cleanMessage(c.LeftBecause)
	}
	return r
}

// failures returns why a standby is not expected to start the group.
func failures(c handover.ClusterStatus) []contract.Finding {
	found := slices.DeleteFunc(slices.Clone(c.Findings), func(f contract.Finding) bool { return f.Outcome != contract.Failed })
	if c.Rehearsed.TakeoverFailed && len(found) == 0 {
		return []contract.Finding{{Outcome: contract.Failed, Reason: reasonTakeoverFailed, Message: c.LeftBecause}}
	}
	return found
}

// standbyReady returns false if no standby that answers has anything to tell.
func (g Group) standbyReady() (_ condition, applies bool) {
	var proven, unproven, broken []string
	reason := reasonTakeoverFailed
	for _, c := range g.Clusters {
		found := failures(c)
		for _, f := range found {
			if f.Workload == "" {
				broken = append(broken, c.Name+": its last takeover failed: "+f.Message)
			} else {
				reason, broken = "RehearsalFailed", append(broken, c.Name+": "+f.String())
			}
		}
		switch {
		case len(found) > 0 || c.Rehearsed.Outcome == "":
		case c.Rehearsed.Outcome == contract.Passed:
			proven = append(proven, c.Name)
		case len(c.Findings) > 0:
			unproven = append(unproven, c.Name+": "+c.Findings[0].String())
		default:
			unproven = append(unproven, c.Name+" has yet to finish its rehearsal")
		}
	}
	switch {
	case broken != nil:
		return condition{StandbyReady, false, reason, handover.ListFew(broken)}, true
	case unproven != nil:
		return condition{StandbyReady, false, reasonUnproven, handover.ListFew(unproven)}, true
	}
	return condition{StandbyReady, true, "Rehearsed", handover.ListFew(proven) + " could start every workload"}, proven != nil
}
