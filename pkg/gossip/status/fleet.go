package status

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
)

// The conditions of a Fleet, beside SpecValid and InSync, and of a FailoverPolicy.
const (
	// Quorum means that this cluster reaches a majority of the wanted voters.
	Quorum = "Quorum"
	// VotersSettled means that every group's seat has the voters that the Fleet wants.
	VotersSettled = "VotersSettled"
	// StoreValid means that the store of votes can be read and written.
	StoreValid = "StoreValid"
	// Compiled means that the policy compiles.
	Compiled = "Compiled"
)

// Fleet is all that one replica knows of the fleet.
type Fleet struct {
	// Name is the Fleet's, and empty without one.
	Name          string
	Self, Replica string
	// Diagnostics are this member's own, or nil.
	Diagnostics *member.Diagnostics
	Leader      bool
	Peers       []member.Peer
	// SelfVotes reports whether the Fleet wants this member's vote.
	SelfVotes bool
	// Unsettled names the groups whose voters are not yet the wanted ones.
	Unsettled             []string
	SpecError, StoreError string
}

// addDiagnostics adds a member's diagnostics. current says that they still hold, and complete that it knows of every member.
func addDiagnostics(m *v1alpha1.MemberStatus, v *member.Diagnostics, current, complete bool) {
	if v == nil {
		return
	}
	if m.CertificateExpires = new(metav1.Unix(v.Expires, 0)); current {
		for _, u := range v.Unreached {
			m.Unreached = append(m.Unreached, v1alpha1.Unreached{Name: u.Name, Cause: cleanMessage(u.Cause)})
		}
		for _, g := range v.MissingGroups {
			m.MissingGroups = append(m.MissingGroups, v1alpha1.MissingGroup(g))
		}
		m.ReachesRest = complete && len(v.Unreached) < member.MaxUnreached
	}
}

// cutOff reports whether this replica reaches nobody, and so cannot tell who is down.
func (f Fleet) cutOff() bool {
	return len(f.Peers) > 0 && !slices.ContainsFunc(f.Peers, func(p member.Peer) bool { return p.Reachable })
}

func (f Fleet) voters() (reached, all int) {
	if f.SelfVotes {
		reached, all = 1, 1
	}
	for _, p := range f.Peers {
		if p.Voter {
			all++
			if p.Reachable {
				reached++
			}
		}
	}
	return reached, all
}

// Render returns the status that the Fleet in use should have.
func (f Fleet) Render(object *v1alpha1.Fleet) v1alpha1.FleetStatus {
	s := v1alpha1.FleetStatus{Self: f.Self, Speaker: f.Replica, Conditions: slices.Clone(object.Status.Conditions)}
	s.Members = []v1alpha1.MemberStatus{{Name: f.Self, State: "Reachable", Voter: f.SelfVotes}}
	addDiagnostics(&s.Members[0], f.Diagnostics, true, true)
	sameSpec := len(s.Conditions) > 0 && s.Conditions[0].ObservedGeneration == object.Generation
	var differing []string
	for _, p := range f.Peers {
		m := v1alpha1.MemberStatus{Name: p.Name, Voter: p.Voter, Message: cleanMessage(p.Error)}
		switch {
		case p.Reachable:
			m.State, m.Message = "Reachable", ""
		case f.cutOff():
			m.State = "Unknown"
		case p.Alive:
			m.State = "Indirect"
		default:
			m.State = "Down"
		}
		addDiagnostics(&m, p.Diagnostics, p.Alive && !p.Uncalled, !p.Differs)
		if p.Uncalled && p.Reachable {
			m.Unreached = []v1alpha1.Unreached{{Name: f.Self, Cause: "its calls do not arrive"}}
		}
		for _, old := range object.Status.Members {
			if old.Name == m.Name && old.State == m.State && sameSpec {
				m.Message = member.StableCause(old.Message, m.Message)
			}
		}
		if s.Members = append(s.Members, m); p.Differs && p.Alive {
			differing = append(differing, p.Name+" has a different Fleet")
		}
	}
	unsettled := ""
	if len(f.Unsettled) > 0 {
		unsettled = "keep the old voters running, as they still count for " + handover.ListFew(f.Unsettled)
	}
	setConditions(&s.Conditions, object.Generation, []condition{
		f.quorum(), trueUnless(SpecValid, "Invalid", f.SpecError), trueUnless(InSync, "Differs", handover.ListFew(differing)),
		trueUnless(VotersSettled, "Changing", unsettled), trueUnless(StoreValid, "StoreError", f.StoreError),
	})
	return s
}

func (f Fleet) quorum() condition {
	reached, all := f.voters()
	tally := fmt.Sprintf("%d of %d voters reachable", reached, all)
	switch {
	case f.StoreError != "":
		return condition{Quorum, false, "StoreError", "this cluster cannot vote: " + f.StoreError}
	case 2*reached > all:
		return condition{Quorum, true, "Reached", tally}
	case f.cutOff() && len(f.Peers) > 1:
		return condition{Quorum, false, "CutOff", tally + "; this cluster cannot tell whether it is cut off or the others are down"}
	default:
		return condition{Quorum, false, "VotersDown", tally}
	}
}

// UnusedFleet returns the status of a Fleet that an older one overrides.
func UnusedFleet(object *v1alpha1.Fleet, used string) v1alpha1.FleetStatus {
	s := v1alpha1.FleetStatus{Conditions: slices.Clone(object.Status.Conditions)}
	setConditions(&s.Conditions, object.Generation, []condition{{SpecValid, false, "Unused", "a cluster uses one Fleet, and " + used + " is older"}})
	return s
}

// Policy returns the status of a policy, given the error from compiling it.
func Policy(object *v1alpha1.FailoverPolicy, err error) v1alpha1.FailoverPolicyStatus {
	s := v1alpha1.FailoverPolicyStatus{Conditions: slices.Clone(object.Status.Conditions)}
	setConditions(&s.Conditions, object.Generation, []condition{trueUnless(Compiled, "CompileError", ErrorText(err))})
	return s
}

// ErrorText is an error's message, or "" for none.
func ErrorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
