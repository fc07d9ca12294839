package drill

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// slotWindow is how long after its slot a drill may still be ordered.
const slotWindow = 2 * time.Minute

// Schedule is a group's spec.drill. The zero Schedule is that of a group without one.
type Schedule struct {
	// Since is when this cluster first saw it.
	Since time.Time
	// slots is nil if the schedule cannot be read.
	slots *cron.SpecSchedule
	stay  time.Duration
}

// NewSchedule reads spec.drill. With an error, the Schedule has no slots.
func NewSchedule(spec v1alpha1.DrillSchedule, since time.Time) (Schedule, error) {
	s := Schedule{Since: since, stay: ptr.Deref(spec.For, metav1.Duration{Duration: DefaultStay}).Duration}
	zone, err := time.LoadLocation(spec.TimeZone)
	if err != nil || zone == time.Local { //nolint:gosmopolitan // Clusters' local zones may differ.
		return s, fmt.Errorf("no drill is scheduled, as spec.drill.timeZone %q is not a time zone such as Europe/Berlin", spec.TimeZone)
	}
	slots, err := parse(strings.TrimSpace(spec.Schedule))
	if err != nil {
		return s, fmt.Errorf("no drill is scheduled, as spec.drill.schedule %q cannot be used: %w", spec.Schedule, err)
	}
	s.slots, slots.Location = slots, zone
	if s.slots.Next(since).IsZero() {
		return Schedule{Since: since}, fmt.Errorf("no drill is scheduled, as spec.drill.schedule %q names no date that exists", spec.Schedule)
	}
	return s, nil
}

func parse(line string) (*cron.SpecSchedule, error) {
	if strings.Contains(line, "TZ=") {
		return nil, errors.New("the zone belongs in spec.drill.timeZone")
	}
	parsed, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(line)
	slots, fixed := parsed.(*cron.SpecSchedule)
	if err == nil && !fixed {
		err = errors.New("@every has no fixed times")
	}
	return slots, err
}

// Slot returns the latest slot that has only just passed, or the zero time.
func (s Schedule) Slot(now time.Time) (slot time.Time) {
	if s.slots == nil {
		return slot
	}
	for next := s.slots.Next(later(s.Since, now.Add(-slotWindow))); !next.IsZero() && !next.After(now); next = s.slots.Next(next) {
		slot = next
	}
	return slot
}

// Order returns the order that this cluster should create for a slot, or nil. Only the first active creates one.
// A group that has moved since the slot gets none, so that the next active does not drill it again.
func (s Schedule) Order(slot time.Time, f Facts) *v1alpha1.FailoverOrder {
	if len(f.Active) == 0 || slices.Min(f.Active) != f.Self || !f.latest().At.Time.Before(slot) || f.incident() != "" {
		return nil
	}
	standbys := slices.DeleteFunc(Standbys(f.Status), func(c handover.ClusterStatus) bool { return !c.Fit() || f.refusal(f.Self, c.Name) != "" })
	if len(standbys) == 0 {
		return nil
	}
	next := slices.MinFunc(standbys, func(a, b handover.ClusterStatus) int {
		return cmp.Compare(LastPassed(f.Status, a.Name), LastPassed(f.Status, b.Name))
	})
	return &v1alpha1.FailoverOrder{
		ObjectMeta: metav1.ObjectMeta{Name: "drill-" + f.Name + slot.UTC().Format("-20060102-150405"), Labels: Labels()},
		Spec: v1alpha1.FailoverOrderSpec{
			Action: v1alpha1.ActionDrill, Group: f.Name, Cluster: v1alpha1.MemberName(next.Name), From: v1alpha1.MemberName(f.Self),
			Drill: &v1alpha1.Drill{For: &metav1.Duration{Duration: s.stay}, Unattended: true},
		},
	}
}

// Overdue returns when a standby's next passed drill is overdue, or the zero time for a group without a schedule.
// The standbys take turns, and one slot may be missed. A schedule that cannot be read is overdue from the start.
func (s Schedule) Overdue(g handover.Status, standby string) time.Time {
	if s.slots == nil {
		return s.Since
	}
	at := later(s.Since, time.Unix(max(LastPassed(g, standby), lastServed(g.History, standby)), 0))
	for range len(Standbys(g)) + 1 {
		at = s.slots.Next(at)
	}
	return at.Add(s.stay + returnTimeout)
}

// lastServed returns when a cluster last left a seat that no drill had given it, in seconds since the epoch, or zero.
func lastServed(history []handover.Move, cluster string) (leftAt int64) {
	for _, m := range history {
		if m.To == cluster && !m.BeganStay() && leftAt != 0 {
			return leftAt
		} else if m.From == cluster {
			leftAt = m.At
		}
	}
	return 0
}

// Standbys returns the group's clusters that are not active.
func Standbys(g handover.Status) []handover.ClusterStatus {
	return slices.DeleteFunc(slices.Clone(g.Clusters), func(c handover.ClusterStatus) bool { return slices.Contains(g.Active, c.Name) })
}

// LastPassed returns when a cluster last passed a drill, in seconds since the epoch, or zero.
func LastPassed(g handover.Status, cluster string) int64 {
	if i := slices.IndexFunc(g.Drills, func(d handover.PassedDrill) bool { return d.Cluster == cluster }); i >= 0 {
		return g.Drills[i].At
	}
	return 0
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
