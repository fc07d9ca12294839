package drill

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
)

// noon is when each case begins.
var noon = time.Date(2030, time.January, 1, 12, 0, 0, 0, time.UTC)

// world is a group that has run in eu for a day, with the standbys us and ap, and an order to drill us for a minute.
type world struct {
	Facts
	object v1alpha1.FailoverOrder
	// rehearsing, refused and result are the answers of Switches. refused is a failed rehearsal.
	rehearsing, refused string
	result              order.Result
	// placed has the Switch orders that the drill has asked for.
	placed []order.Request
}

// An event changes the world.
type event func(*world)

func newWorld(events ...event) *world {
	w := &world{}
	w.Self, w.Name, w.Now = "eu", "g", noon.Add(-24*time.Hour)
	for _, name := range []string{"eu", "us", "ap"} {
		w.Clusters = append(w.Clusters, handover.ClusterStatus{
			Cluster: placement.Cluster{Name: name, Live: true}, Reported: true, Checks: []placement.Check{{Name: "app", Result: checkPass}},
		})
	}
	moves("eu", handover.CauseFirst)(w)
	w.Now = noon
	w.object = v1alpha1.FailoverOrder{
		ObjectMeta: metav1.ObjectMeta{UID: "1", CreationTimestamp: metav1.NewTime(noon)},
		Spec:       v1alpha1.FailoverOrderSpec{Group: "g", Cluster: "us", Drill: &v1alpha1.Drill{For: &metav1.Duration{Duration: time.Minute}}},
	}
	all(events...)(w)
	return w
}

func (w *world) Rehearse(order.Request) string       { return w.rehearsing }
func (w *world) Progress(order.Request) order.Result { return w.result }

func (w *world) Validate(r order.Request) error {
	if w.refused != "" && !r.SkipRehearsal {
		return errors.New(w.refused + handover.OverruleHint)
	}
	return nil
}

func (w *world) at(name string) *handover.ClusterStatus {
	return &w.Clusters[slices.IndexFunc(w.Clusters, func(c handover.ClusterStatus) bool { return c.Name == name })]
}

func all(events ...event) event {
	return func(w *world) {
		for _, e := range events {
			e(w)
		}
	}
}

// once advances the drill, stores its record and places its Switch.
func once(w *world) {
	if w.object.Status.Finished() {
		return
	}
	var r *order.Request
	if w.object.Status, r = Advance(&w.object, w.Facts, w); r != nil {
		w.placed, w.result = append(w.placed, *r), order.Result{Phase: order.Running, Message: "handing over"}
		w.Orders.LatestSwitch = order.Directive{ID: r.ID, Cluster: r.Cluster}
	}
}

// settle advances the drill until it has to wait.
func settle(w *world) {
	for range 5 {
		once(w)
	}
}

// away lets time pass with no leader, and watching with one.
func away(d time.Duration) event { return func(w *world) { w.Now = w.Now.Add(d) } }

func watching(d time.Duration) event {
	return func(w *world) {
		for range d / time.Second {
			all(away(time.Second), settle)(w)
		}
	}
}

func moves(to string, cause handover.Cause) event {
	return func(w *world) {
		last := w.latest()
		m := v1alpha1.Move{Number: last.Number + 1, To: to, At: metav1.NewTime(w.Now), Outcome: v1alpha1.Outcome{ReadyAt: new(metav1.NewMicroTime(w.Now))}}
		w.Moves, w.Active = slices.Insert(w.Moves, 0, m), []string{to}
		w.History = slices.Insert(w.History, 0, handover.Move{From: last.To, To: to, At: w.Now.Unix(), Cause: cause})
		for i := range w.Clusters {
			c := &w.Clusters[i]
			c.Phase, c.Workloads = handover.Standby, []contract.Workload{{Key: "Deployment/g/app", Running: c.Name == to, Ready: c.Name == to}}
		}
		w.at(to).Phase = handover.Active
	}
}

func arrives(to string) event {
	return all(moves(to, handover.CauseOrder), func(w *world) { w.result = order.Result{Phase: order.Done} })
}

func check(cluster, result string) event {
	return func(w *world) { w.at(cluster).Checks[0].Result = result }
}

func refused(why string) event { return func(w *world) { w.refused = why } }

func drained(cluster string) event { return func(w *world) { w.Orders.Drained = []string{cluster} } }

func unhealthy(cluster string) event {
	return func(w *world) { w.at(cluster).Unhealthy = []string{"it is ill"} }
}

func unready(cluster string) event {
	return func(w *world) { w.at(cluster).Workloads[0].Ready = false }
}

func paused(w *world) { w.Orders.Pause = &order.Directive{} }

func forced(w *world) { w.Orders.Force = &order.Directive{} }

func unattended(w *world) { w.object.Spec.Drill.Unattended = true }
