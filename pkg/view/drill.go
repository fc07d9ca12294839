package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/drill"
)

// DrillResult is how a drill, or one of its steps, has gone.
type DrillResult string

// The results.
const (
	DrillPassed     DrillResult = "Passed"
	DrillFailed     DrillResult = "Failed"
	DrillUnfinished DrillResult = "Unfinished"
	// DrillStepDone is the result of a step that ended with no failure.
	DrillStepDone DrillResult = "Done"
)

// Severity returns the severity in whose colour the result is shown.
func (r DrillResult) Severity() Severity {
	return map[DrillResult]Severity{DrillPassed: OK, DrillStepDone: OK, DrillFailed: Failure, DrillUnfinished: Warning}[r]
}

// DrillReport is the record of one drill, for people and auditors.
type DrillReport struct {
	Version    int                    `json:"version"`
	Order      string                 `json:"order"`
	UID        string                 `json:"uid"`
	Group      string                 `json:"group"`
	From       string                 `json:"from,omitempty"`
	To         string                 `json:"to"`
	For        metav1.Duration        `json:"for"`
	OrderedBy  string                 `json:"orderedBy"`
	OrderedAt  metav1.Time            `json:"orderedAt"`
	Unattended bool                   `json:"unattended,omitempty"`
	Result     DrillResult            `json:"result"`
	Message    string                 `json:"message"`
	Steps      []DrillStep            `json:"steps"`
	Checks     []v1alpha1.CheckStatus `json:"checks"`
	// Out and Back are the drill's moves, if it made them.
	Out  *Move `json:"out,omitempty"`
	Back *Move `json:"back,omitempty"`
	// Wait is what the move of an unfinished drill waits for. The order does not record it, so the caller sets it.
	Wait *Wait `json:"wait,omitempty"`
}

// DrillStep is one step of a drill.
type DrillStep struct {
	Name      v1alpha1.DrillStepName `json:"name"`
	StartedAt metav1.MicroTime       `json:"startedAt"`
	Took      *metav1.Duration       `json:"took,omitempty"`
	Result    DrillResult            `json:"result"`
	Detail    string                 `json:"detail,omitempty"`
}

// NewDrillReport returns the report of a Drill order.
func NewDrillReport(o *v1alpha1.FailoverOrder) DrillReport {
	spec, record := ptr.Deref(o.Spec.Drill, v1alpha1.Drill{}), ptr.Deref(o.Status.Drill, v1alpha1.DrillStatus{})
	r := DrillReport{
		Version: Version, Order: o.Name, UID: string(o.UID), Group: o.Spec.Group, From: record.From, To: string(o.Spec.Cluster),
		For: metav1.Duration{Duration: drill.Stay(o.Spec)}, OrderedBy: o.Spec.OrderedBy, OrderedAt: o.CreationTimestamp, Unattended: spec.Unattended,
		Result:  cmp.Or(map[v1alpha1.OrderPhase]DrillResult{v1alpha1.OrderDone: DrillPassed, v1alpha1.OrderFailed: DrillFailed}[o.Status.Phase], DrillUnfinished),
		Message: cmp.Or(o.Status.Message, "Baton has not taken the order up"), Steps: []DrillStep{}, Checks: append([]v1alpha1.CheckStatus{}, record.Checks...),
	}
	for _, s := range record.Steps {
		step := DrillStep{Name: s.Name, StartedAt: s.StartedAt, Took: between(&s.StartedAt, s.EndedAt), Result: DrillStepDone, Detail: cmp.Or(s.Failure, s.Note)}
		if s.Failure != "" {
			step.Result = DrillFailed
		} else if s.EndedAt == nil {
			step.Result = DrillUnfinished
		}
		if s.Move != nil {
			move := new(NewMove(r.Group, *s.Move))
			if step.Detail = cmp.Or(step.Detail, move.WhyText()); s.Name == v1alpha1.DrillSwitch {
				r.Out = move
			} else {
				r.Back = move
			}
		}
		r.Steps = append(r.Steps, step)
	}
	return r
}

// Fact is a labelled line of a report.
type Fact struct{ Label, Text string }

// Facts returns the lines at the head of the report.
func (r DrillReport) Facts() []Fact {
	by := cmp.Or(r.OrderedBy, "not recorded")
	if r.Unattended {
		by += " (unattended)"
	}
	return slices.Concat([]Fact{
		{"Group", r.Group}, {"Active", cmp.Or(r.From, "not known")}, {"Standby", r.To}, {"Planned stay", r.For.Duration.String()},
		{"Outage going out", r.outageText(r.Out)}, {"Outage going back", r.outageText(r.Back)},
	}, lossFacts("Loss going out", r.Out), lossFacts("Loss going back", r.Back), []Fact{
		{"Ordered by", by}, {"Ordered at", r.OrderedAt.UTC().Format(time.RFC3339)}, {"Order", fmt.Sprintf("%s (%s)", r.Order, r.UID)},
	})
}

// lossFacts says which writes a move may have lost. It is empty for a move that promoted nothing.
func lossFacts(label string, m *Move) []Fact {
	switch {
	case m == nil:
	case m.Outcome.DataLoss != nil:
		return []Fact{{label, LossText(m.Outcome)}}
	case slices.ContainsFunc(m.Outcome.Steps, func(s v1alpha1.Step) bool { return strings.HasPrefix(s.Name, "promote ") && !s.Skipped }):
		return []Fact{{label, "no writes"}}
	}
	return nil
}

// MoveStep is a wave or a step of one of a drill's moves.
type MoveStep struct {
	// Move is "out" or "back".
	Move string
	Step
}

// MoveSteps returns the waves and steps of the drill's moves. One that is under way is timed until now.
func (r DrillReport) MoveSteps(now time.Time) (rows []MoveStep) {
	add := func(move string, steps []v1alpha1.Step) {
		for _, s := range Steps(steps, now) {
			rows = append(rows, MoveStep{move, s})
		}
	}
	next := "out"
	if r.Out != nil {
		add("out", r.Out.Outcome.Steps)
		next = "back"
	}
	if r.Back != nil {
		add("back", r.Back.Outcome.Steps)
	} else if r.Wait != nil {
		add(next, r.Wait.Steps)
	}
	return rows
}

func (r DrillReport) outageText(m *Move) string {
	switch {
	case m == nil && len(r.Steps) <= 1:
		return "none, as the drill has not moved the group"
	case m == nil:
		return "not measured, as the drill recorded no such move; see kubectl baton history"
	case m.OutageText() != "":
		return m.OutageText()
	case m.Outcome.ReadyAt == nil:
		return "not measured, as the group was not ready in " + m.To
	case m.UnknownUntil != nil:
		return "unknown, as " + m.From + " never confirmed that it stopped"
	}
	return "none"
}

// StartedText is when the step began, in UTC.
func (s DrillStep) StartedText() string { return s.StartedAt.UTC().Format(time.RFC3339) }

// TookText says how long the step took. It is empty while the step is under way.
func (s DrillStep) TookText() string {
	if s.Took == nil {
		return ""
	}
	return s.Took.Round(100 * time.Millisecond).String()
}

// CheckSeverity returns the severity in whose colour a check's result is shown.
func CheckSeverity(c v1alpha1.CheckStatus) Severity {
	return cmp.Or(map[string]Severity{"Pass": OK, "Fail": Failure}[c.Result], Warning)
}

// LastDrills says when each standby last passed a drill, by its name. It is empty for a group that is not drilled.
func (g Group) LastDrills() (facts []Fact) {
	for _, c := range g.Clusters {
		text := "never"
		for _, d := range g.Drills {
			if d.Cluster == c.Name {
				text = d.At.UTC().Format(time.RFC3339)
			}
		}
		if !g.holdsSeat(c) && (len(g.Drills) > 0 || g.object.Spec.Drill != nil) {
			facts = append(facts, Fact{c.Name, text})
		}
	}
	return facts
}
