// Package view reads a whole fleet out of one member's status, for the CLI and
// the status page alike. New sorts what was decided from what runs (view.go), and
// Diagnose says what is wrong and what to do about it (findings.go, members.go,
// groups.go). It does no I/O and reads no clock.
package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/identity"
)

// Version is that of the JSON which scripts read. A new field does not change it.
const Version = 1

// View is a fleet as one member sees it.
type View struct {
	Version int    `json:"version"`
	Fleet   string `json:"fleet,omitempty"`
	Self    string `json:"self,omitempty"`
	Speaker string `json:"speaker,omitempty"`
	// Stale says why the rest may not be current. It is empty if it is.
	Stale      string             `json:"stale,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Members    []MemberInfo       `json:"members"`
	Groups     []Group            `json:"groups"`

	// unseen says that Baton has not yet acted on the Fleet's spec.
	unseen bool
}

// MemberInfo is a cluster or a witness.
type MemberInfo struct {
	v1alpha1.MemberStatus `json:",inline"`
	Address               string `json:"address"`
	Witness               bool   `json:"witness,omitempty"`
	// CAExpires is when the last of its CAs does.
	CAExpires time.Time `json:"caExpires,omitzero"`
}

// State sums a group up.
type State string

// The states.
const (
	Running State = "Running"
	// Stopped: its workloads are stopped on purpose.
	Stopped State = "Stopped"
	// Starting and Stopping: a cluster holds a seat, and its workloads are on their way.
	Starting State = "Starting"
	Stopping State = "Stopping"
	// FailingOver: the active is silent, and the voters wait until its pods must have stopped.
	FailingOver State = "FailingOver"
	// Down: no cluster holds a seat.
	Down State = "Down"
	// TooMany: more clusters run DestroyBeforeCreate workloads than there are seats.
	TooMany   State = "TooMany"
	Undecided State = "Undecided"
	// Unknown: this member cannot tell.
	Unknown State = "Unknown"
)

// Group is a FailoverGroup.
type Group struct {
	Name    string `json:"name"`
	State   State  `json:"state"`
	Observe bool   `json:"observe,omitempty"`
	// Decided names the clusters that hold a seat. Running names those that say that
	// they run workloads, or are still stopping them.
	Decided []string `json:"decided"`
	Running []string `json:"running"`
	// Standbys could take over, the best ranked first.
	Standbys   []string                 `json:"standbys"`
	Term       int64                    `json:"term"`
	Since      *metav1.Time             `json:"since,omitempty"`
	Reason     string                   `json:"reason,omitempty"`
	Blocked    string                   `json:"blocked,omitempty"`
	Takeover   *v1alpha1.Takeover       `json:"takeover,omitempty"`
	Clusters   []v1alpha1.ClusterStatus `json:"clusters,omitempty"`
	Conditions []metav1.Condition       `json:"conditions,omitempty"`

	object *v1alpha1.FailoverGroup
}

// New returns the view from the member that wrote the objects' status. fleet may be nil.
func New(fleet *v1alpha1.Fleet, groups []v1alpha1.FailoverGroup) View {
	v := View{Version: Version, Members: []MemberInfo{}, Groups: []Group{}}
	if fleet != nil {
		v.Fleet, v.Self, v.Speaker, v.Conditions = fleet.Name, fleet.Status.Self, fleet.Status.Speaker, fleet.Status.Conditions
		v.unseen = len(v.Conditions) == 0 || v.Conditions[0].ObservedGeneration != fleet.Generation
		for _, m := range fleet.Spec.Members {
			v.Members = append(v.Members, newMember(m, fleet.Status.Members))
		}
	}
	for i := range groups {
		v.Groups = append(v.Groups, newGroup(&groups[i], v.cutOff()))
	}
	return v
}

// CountDown has each group that waits for a takeover say how long that is from now, which is by the member's clock.
func (v View) CountDown(now time.Time) View {
	for i := range v.Groups {
		if t := v.Groups[i].Takeover; t != nil {
			v.Groups[i].Blocked = handover.Takeover{From: t.From, To: t.To, Silent: t.Silent, RenewedAt: t.RenewedAt.Time, At: t.At.Time}.Describe(now)
		}
	}
	return v
}

func newMember(spec v1alpha1.Member, all []v1alpha1.MemberStatus) MemberInfo {
	m := MemberInfo{MemberStatus: v1alpha1.MemberStatus{Name: string(spec.Name), State: "Unknown"}, Address: spec.Address, Witness: spec.Witness}
	if i := slices.IndexFunc(all, func(s v1alpha1.MemberStatus) bool { return s.Name == m.Name }); i >= 0 {
		m.MemberStatus = all[i]
	}
	cas, _ := identity.ParseCABundle(spec.CABundle) // SpecValid reports a bad one.
	for _, ca := range cas {
		if ca.NotAfter.After(m.CAExpires) {
			m.CAExpires = ca.NotAfter
		}
	}
	return m
}

// cutOff says that this member reaches no other, and so cannot tell what they do.
func (v View) cutOff() bool {
	return len(v.Members) > 1 && !slices.ContainsFunc(v.Members, func(m MemberInfo) bool { return m.Name != v.Self && m.State != "Unknown" })
}

// Quorum says how many voters this member reaches, or "" if that is not known.
func (v View) Quorum() string {
	if c := meta.FindStatusCondition(v.Conditions, status.Quorum); c != nil {
		return c.Message
	}
	return ""
}

// Role says what the member is for.
func (m MemberInfo) Role() string {
	role := "cluster"
	if m.Witness {
		role = "witness"
	}
	if !m.Voter {
		role += ", no vote"
	}
	return role
}

// Link is whether one member reaches another.
type Link struct {
	Known, OK bool
	Cause     string
}

// Reach says whether the member reaches another.
func (m MemberInfo) Reach(name string) Link {
	if i := slices.IndexFunc(m.Unreached, func(u v1alpha1.Unreached) bool { return u.Name == name }); i >= 0 {
		return Link{Known: true, Cause: m.Unreached[i].Cause}
	}
	return Link{Known: m.ReachesRest, OK: m.ReachesRest}
}

func newGroup(object *v1alpha1.FailoverGroup, cutOff bool) Group {
	s := &object.Status
	g := Group{
		Name: object.Name, Observe: object.Spec.Mode == v1alpha1.ModeObserve, Decided: append([]string{}, s.Active...), Running: []string{}, Standbys: []string{},
		Term: s.Term, Since: s.Since, Reason: s.Reason, Blocked: s.Blocked, Takeover: s.Takeover, Clusters: s.Clusters, Conditions: s.Conditions, object: object,
	}
	for _, c := range s.Clusters {
		if !c.Silent && (c.Report != nil && c.Report.Running > 0 || c.Phase == string(handover.Stopping)) {
			g.Running = append(g.Running, c.Name)
		}
		if !c.Silent && len(c.Unhealthy)+len(c.Unfit) == 0 && !slices.Contains(s.Active, c.Name) && c.Phase != string(handover.Stopping) {
			g.Standbys = append(g.Standbys, c.Name)
		}
	}
	g.State = g.state(cutOff)
	return g
}

func (g Group) state(cutOff bool) State {
	available := meta.FindStatusCondition(g.Conditions, status.Available)
	switch {
	case available == nil:
		return Unknown
	case !g.Observe && len(g.exclusive()) > int(max(g.object.Status.Seats, 1)):
		return TooMany
	case available.Reason == status.ReasonStopped:
		return Stopped
	case available.Status == metav1.ConditionTrue:
		return Running
	case available.Reason == "Undecided":
		return Undecided
	case slices.ContainsFunc(g.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Phase == string(handover.Stopping) }):
		return Stopping
	case g.blockedBy() == handover.ReasonHeld:
		return FailingOver
	case available.Reason == "NotReady":
		return Starting
	case available.Reason == "Unheard", cutOff, g.blockedBy() == handover.ReasonNoQuorum:
		return Unknown
	default:
		return Down
	}
}

// exclusive names the clusters that say that they run DestroyBeforeCreate workloads.
func (g Group) exclusive() (names []string) {
	for _, c := range g.Clusters {
		if !c.Silent && c.Report != nil && c.Report.Exclusive > 0 {
			names = append(names, c.Name)
		}
	}
	return names
}

// RunningWithoutSeat returns the clusters that hold no seat, and whose last report has running DestroyBeforeCreate workloads.
func RunningWithoutSeat(s *v1alpha1.FailoverGroupStatus) (clusters []v1alpha1.ClusterStatus) {
	for _, c := range s.Clusters {
		if c.Report != nil && c.Report.Exclusive > 0 && !slices.Contains(s.Active, c.Name) {
			clusters = append(clusters, c)
		}
	}
	return clusters
}

// Severity says how the state should look.
func (s State) Severity() Severity {
	switch s {
	case Running:
		return OK
	case Starting, Stopping, Stopped:
		return Warning
	default:
		return Failure
	}
}

// RunningText says where the group runs, and how much of it is ready. A silent
// cluster is listed for as long as nobody has taken over from it.
func (g Group) RunningText() string {
	var parts []string
	for _, c := range g.Clusters {
		switch {
		case slices.Contains(g.Running, c.Name):
			parts = append(parts, c.Name+" ("+Workloads(c)+")")
		case c.Silent && (slices.Contains(g.Decided, c.Name) || len(g.Decided) == 0 && c.Report != nil && c.Report.Running > 0):
			parts = append(parts, c.Name+"?")
		}
	}
	if w := g.object.Status.Workloads; len(g.Clusters) == 0 && w != nil && w.Running > 0 { // DNS alone decides, so only this cluster is known.
		return fmt.Sprintf("here (%d of %d)", w.Running, w.Total)
	}
	if len(parts) == 0 && g.State == Unknown {
		return "unknown"
	}
	return cmp.Or(strings.Join(parts, ", "), "nowhere")
}

// Workloads says what runs in one cluster.
func Workloads(c v1alpha1.ClusterStatus) string {
	switch r := c.Report; {
	case r == nil:
		return "no report"
	case c.Silent:
		return fmt.Sprintf("ran %d when last heard", r.Running)
	case r.Running > 0:
		// A schedule that is resumed shows nothing of whether pods can run, so it is counted apart.
		var parts []string
		if r.Running > r.Schedules {
			parts = append(parts, fmt.Sprintf("%d/%d ready", r.Ready-r.Schedules, r.Running-r.Schedules))
		}
		if r.Schedules > 0 {
			parts = append(parts, fmt.Sprintf("%d scheduled", r.Schedules))
		}
		if r.Halted > 0 {
			parts = append(parts, fmt.Sprintf("%d stopped on purpose", r.Halted))
		}
		return strings.Join(parts, ", ")
	case c.Phase == string(handover.Stopping):
		return "stopping"
	case r.Total == 0:
		return "no workloads"
	default:
		return "stopped"
	}
}

// Trouble says why a cluster should not run the group, or "".
func Trouble(c v1alpha1.ClusterStatus) string {
	if c.Silent {
		return "not heard from"
	}
	return strings.Join(slices.Concat(c.Unhealthy, c.Unfit), "; ")
}
