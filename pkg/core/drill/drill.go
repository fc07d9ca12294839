// Package drill proves a standby with a real move: it rehearses, switches, stays while the group's checks pass,
// and switches back. The package is pure.
//
// [Advance] is the state machine (drill.go), which judges a group by [Facts] (facts.go). Its only state is the
// record in the order's status. It asks for a Switch only once the stored record has reached that step, and each
// of its two has a fixed ID, so a new leader carries on and repeats nothing. A [Schedule] orders drills (schedule.go).
package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

const (
	// DefaultStay is how long a drill stays unless it is told otherwise.
	DefaultStay = 5 * time.Minute
	// startTimeout is how long after it was ordered a drill may still switch the group out.
	startTimeout = 5 * time.Minute
	// returnTimeout is how long after it was due a drill may still switch the group back.
	returnTimeout = 10 * time.Minute
	// The record notes every confirmInterval that all is well. A stay fails if that is not known for doubtTimeout,
	// which outlasts a change of leader.
	confirmInterval = 10 * time.Second
	doubtTimeout    = 45 * time.Second
)

// Switches is what a drill asks the replica about an ordinary Switch order.
type Switches interface {
	// Rehearse says what the order waits for, or "" once the rehearsal is over.
	Rehearse(order.Request) string
	// Validate says why the order would be refused.
	Validate(order.Request) error
	Progress(order.Request) order.Result
}

// Stay returns how long an order's drill stays.
func Stay(spec v1alpha1.FailoverOrderSpec) time.Duration {
	return ptr.Deref(ptr.Deref(spec.Drill, v1alpha1.Drill{}).For, metav1.Duration{Duration: DefaultStay}).Duration
}

// machine is one call of Advance.
type machine struct {
	Facts
	switches Switches
	object   *v1alpha1.FailoverOrder
	to       string
	status   v1alpha1.FailoverOrderStatus
	// record is status.Drill.
	record *v1alpha1.DrillStatus
	place  *order.Request
}

// Advance returns the next status of an unfinished Drill order, and the Switch to place now, if any. The
// caller must place that only if object is the latest version of the order. f has no Name if the group is gone.
func Advance(object *v1alpha1.FailoverOrder, f Facts, switches Switches) (v1alpha1.FailoverOrderStatus, *order.Request) {
	m := machine{Facts: f, switches: switches, object: object, to: string(object.Spec.Cluster), status: *object.Status.DeepCopy()}
	if m.status.Phase, m.record = v1alpha1.OrderRunning, m.status.Drill; m.record == nil || len(m.record.Steps) == 0 {
		m.record = &v1alpha1.DrillStatus{From: string(object.Spec.From)}
		m.status.Drill = m.record
		m.begin(v1alpha1.DrillRehearse, "rehearsing in "+m.to)
	}
	if f.Name == "" {
		m.fail("this cluster has no group " + object.Spec.Group)
		return m.status, nil
	}
	switch m.step().Name {
	case v1alpha1.DrillRehearse:
		m.rehearse()
	case v1alpha1.DrillSwitch:
		m.switchOut()
	case v1alpha1.DrillStay:
		m.stay()
	case v1alpha1.DrillRehearseBack:
		m.rehearseBack()
	case v1alpha1.DrillSwitchBack:
		m.switchBack()
	}
	return m.status, m.place
}

func (m *machine) out() order.Request {
	return order.Request{
		ID: string(m.object.UID) + "-out", Action: order.Switch, Group: m.Name, Cluster: m.to, From: m.record.From, Drill: order.Drill{Stay: Stay(m.object.Spec)},
		OrderedBy: m.object.Spec.OrderedBy,
	}
}

// back skips the rehearsal after a failure, as the group may be down.
func (m *machine) back() order.Request {
	return order.Request{
		ID: string(m.object.UID) + "-back", Action: order.Switch, Group: m.Name, Cluster: m.record.From, From: m.to, Drill: order.Drill{Back: true},
		SkipRehearsal: m.failures() != "",
	}
}

func (m *machine) rehearse() {
	if m.record.From == "" && len(m.Active) == 1 {
		m.record.From = m.Active[0]
	}
	if !m.mayLeave(false) {
		return
	}
	if waiting := m.switches.Rehearse(m.out()); waiting != "" {
		m.status.Message = waiting
	} else if m.mayLeave(true) {
		m.record.LastMove, m.record.LastSwitch = m.latest().Number, m.Orders.LatestSwitch.ID
		m.noteRehearsal(m.to)
		m.begin(v1alpha1.DrillSwitch, "handing over to "+m.to)
	}
}

// mayLeave reports whether the group may be switched out now, and fails the drill if waiting will not help.
// What an earlier rehearsal has shown counts only if rehearsed is true.
func (m *machine) mayLeave(rehearsed bool) bool {
	r := m.out()
	r.SkipRehearsal = !rehearsed
	refusal := m.refusal(m.record.From, m.to)
	switch err := m.switches.Validate(r); {
	case m.Now.Sub(m.object.CreationTimestamp.Time) > startTimeout:
		m.fail("the drill could not begin within 5 minutes of its order, so nothing was stopped")
	case m.Unready != "":
		m.status.Message = fmt.Sprintf("waiting for %s, as %s", m.Self, m.Unready)
	case err != nil:
		m.fail(strings.TrimSuffix(err.Error(), handover.OverruleHint))
	case refusal != "":
		m.fail(refusal + ", so nothing was stopped")
	case ptr.Deref(m.object.Spec.Drill, v1alpha1.Drill{}).Unattended && m.incident() != "":
		m.fail("an unattended drill does not run during an incident, so nothing was stopped: " + m.incident())
	default:
		return true
	}
	return false
}

func (m *machine) switchOut() {
	if m.Orders.LatestSwitch.ID == m.record.LastSwitch {
		if !m.interrupted() && m.mayLeave(true) {
			m.request(m.out())
		}
		return
	}
	result, over := m.follow(m.out())
	arrived := m.step().Move
	switch {
	case !over:
	case result.Phase == order.Failed && (arrived == nil || m.latest().Number > arrived.Number):
		m.fail(result.Message)
	case m.interrupted():
	case result.Phase == order.Failed:
		m.turnBack(result.Message)
	case arrived == nil || arrived.Outcome.ReadyAt == nil || m.Now.Sub(arrived.Outcome.ReadyAt.Time) > returnTimeout:
		m.fail("Baton did not see the group arrive in time, so it moves nothing more")
	case overruled(arrived) != "":
		m.turnBack(overruled(arrived))
	default:
		m.record.ConfirmedAt = metav1.NewTime(m.Now.Truncate(time.Second))
		m.begin(v1alpha1.DrillStay, fmt.Sprintf("staying in %s for %s", m.to, Stay(m.object.Spec)))
	}
}

func (m *machine) stay() {
	due := m.step().StartedAt.Add(Stay(m.object.Spec))
	if m.interrupted() {
		return
	}
	if m.Now.Sub(due) > returnTimeout {
		m.fail("Baton was away from " + m.Self + " until long after the group was due back, so it moves nothing more")
		return
	}
	target := m.cluster(m.to)
	if len(target.Checks) > 0 {
		m.record.Checks = nil
		for _, c := range target.Checks {
			m.record.Checks = append(m.record.Checks, v1alpha1.CheckStatus(c))
		}
	}
	switch fault, unconfirmed := m.fault(m.to, m.record.LastMove), m.Now.Sub(m.record.ConfirmedAt.Time); {
	case fault != "":
		m.turnBack(fault)
	case unconfirmed > doubtTimeout:
		m.turnBack(fmt.Sprintf("for %s it was not known that all is well in %s: %s",
			unconfirmed.Round(time.Second), m.to, cmp.Or(doubt(target), "Baton was not watching from "+m.Self)))
	case doubt(target) != "":
	case !m.Now.Before(due):
		m.begin(v1alpha1.DrillRehearseBack, "rehearsing in "+m.record.From)
	case unconfirmed >= confirmInterval:
		m.record.ConfirmedAt = metav1.NewTime(m.Now.Truncate(time.Second))
	}
}

func (m *machine) rehearseBack() {
	switch fault := m.fault(m.to, m.record.LastMove); {
	case m.interrupted() || m.gaveUp():
	case fault != "":
		m.turnBack(fault)
	case m.switches.Rehearse(m.back()) == "" && m.mayReturn():
		m.noteRehearsal(m.record.From)
		m.begin(v1alpha1.DrillSwitchBack, "handing back to "+m.record.From)
	}
}

func (m *machine) switchBack() {
	if m.Orders.LatestSwitch.ID == m.record.LastSwitch {
		if !m.interrupted() && !m.gaveUp() && m.mayReturn() {
			m.request(m.back())
		}
		return
	}
	switch result, over := m.follow(m.back()); {
	case !over:
	case result.Phase == order.Failed:
		m.fail(result.Message)
	case m.interrupted():
	case m.failures() != "" || overruled(m.step().Move) != "":
		m.fail(overruled(m.step().Move))
	default:
		m.step().EndedAt = m.now()
		m.status.Phase, m.status.Message = v1alpha1.OrderDone, fmt.Sprintf("%s passed the drill, and the group is back in %s", m.to, m.record.From)
	}
}

// overruled says how an order helped a move past a step or the gate, which proves nothing of the standby, or is empty. move may be nil.
func overruled(move *v1alpha1.Move) string {
	outcome := ptr.Deref(move, v1alpha1.Move{}).Outcome
	if outcome.DataLoss != nil {
		return "the move could have lost " + outcome.DataLoss.Message
	}
	if i := slices.IndexFunc(outcome.Steps, func(s v1alpha1.Step) bool { return s.Skipped }); i >= 0 {
		return fmt.Sprintf("the step %q was skipped in %s", outcome.Steps[i].Name, outcome.Steps[i].Cluster)
	}
	return ""
}

// mayReturn reports whether the group may be switched back now, and otherwise says what the drill waits for.
func (m *machine) mayReturn() bool {
	if target := m.cluster(m.to); target.Phase == handover.Stopping {
		m.status.Message = m.to + " is giving the group up: " + target.LeftBecause
		return false
	}
	err := m.switches.Validate(m.back())
	if err != nil {
		m.status.Message = "the group cannot go back yet: " + strings.TrimSuffix(err.Error(), handover.OverruleHint)
	}
	return err == nil
}

// gaveUp fails a drill that has been due to go back for too long.
func (m *machine) gaveUp() bool {
	late := m.Now.Sub(m.step().StartedAt.Time) > returnTimeout
	if late {
		why := "Baton was away from " + m.Self
		if err := m.switches.Validate(m.back()); err != nil {
			why = strings.TrimSuffix(err.Error(), handover.OverruleHint)
		}
		m.fail("the group could not go back for 10 minutes, so the drill moves nothing more: " + why)
	}
	return late
}

// interrupted fails the drill if anything else has moved the group, or an operator has taken charge of it.
func (m *machine) interrupted() bool {
	switch latest := m.latest(); {
	case latest.Number > m.record.LastMove:
		m.fail(fmt.Sprintf("the group was moved to %s, but not by the drill: %s", latest.To, latest.Message))
	case m.Orders.LatestSwitch.ID != m.record.LastSwitch:
		m.fail("another order switches the group to " + m.Orders.LatestSwitch.Cluster + ", so the drill moves nothing more")
	case m.hold(m.record.From) != "":
		m.fail(m.hold(m.record.From) + ", so the drill moves nothing more")
	default:
		return false
	}
	return true
}

// request asks for a Switch, unless this leader has yet to hear of a move that the record knows.
func (m *machine) request(r order.Request) {
	if m.latest().Number == m.record.LastMove {
		m.place = &r
	}
}

// follow reports whether a Switch is over. If so, the record accounts for it and for its move.
func (m *machine) follow(r order.Request) (result order.Result, over bool) {
	if result = m.switches.Progress(r); result.Phase == "" || result.Phase == order.Running {
		m.status.Message = cmp.Or(result.Message, m.status.Message)
		return result, false
	}
	if m.Orders.LatestSwitch.ID != r.ID {
		return result, true
	}
	m.record.LastSwitch = r.ID
	if i := slices.IndexFunc(m.Moves, func(move v1alpha1.Move) bool { return move.Number == m.record.LastMove+1 && move.To == r.Cluster }); i >= 0 {
		move := m.Moves[i]
		move.Input = ""
		m.step().Move, m.record.LastMove = &move, move.Number
	}
	return result, true
}

// noteRehearsal records what a cluster's rehearsal showed, as one that found nothing out blocks nothing.
func (m *machine) noteRehearsal(name string) {
	switch c := m.cluster(name); {
	case c.Rehearsed.Outcome == contract.Passed:
		m.step().Note = name + " could start every workload"
	case len(c.Findings) > 0:
		m.step().Note = "The result is unknown: " + c.Findings[0].String()
	default:
		m.step().Note = "The result is unknown, as " + name + " does not rehearse or has yet to finish"
	}
}

func (m *machine) now() *metav1.MicroTime {
	return new(metav1.NewMicroTime(m.Now.Truncate(time.Millisecond)))
}

func (m *machine) step() *v1alpha1.DrillStep { return &m.record.Steps[len(m.record.Steps)-1] }

// begin ends the present step, if any, and begins the next.
func (m *machine) begin(name v1alpha1.DrillStepName, message string) {
	if len(m.record.Steps) > 0 {
		m.step().EndedAt = m.now()
	}
	m.record.Steps, m.status.Message = append(m.record.Steps, v1alpha1.DrillStep{Name: name, StartedAt: *m.now()}), message
}

// turnBack fails the present step, and goes straight to the way back.
func (m *machine) turnBack(why string) {
	m.step().Failure = why
	m.begin(v1alpha1.DrillSwitchBack, "going back to "+m.record.From+" at once: "+why)
}

// fail ends the drill. why is empty if only an earlier step failed.
func (m *machine) fail(why string) {
	m.step().Failure, m.step().EndedAt = why, m.now()
	m.status.Phase, m.status.Message = v1alpha1.OrderFailed, m.failures()+". "+m.where()
}

// failures says why steps have failed, or is empty.
func (m *machine) failures() string {
	var all []string
	for _, s := range m.record.Steps {
		if s.Failure != "" {
			all = append(all, s.Failure)
		}
	}
	return strings.Join(all, "; then ")
}
