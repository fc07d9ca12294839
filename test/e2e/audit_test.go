package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/view"
	core "github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/sandbox"
)

// tolerance is how far a reported time may be from the observed one. Samples, watches and writes all lag on a busy machine.
const tolerance = 4 * time.Second

// An audit compares what Baton reports of a group with the pods and Jobs that an observer saw.
type audit struct {
	fleet
	group string
	take  func() []sandbox.Sample
	// nextSlot is the first cron slot that has not been accounted for, and skipped has the ranges that history named.
	nextSlot time.Time
	skipped  [][2]time.Time
	// These count what was compared.
	outages, orders, slots int
}

func (f fleet) newAudit(group string) *audit {
	return &audit{fleet: f, group: group, take: f.WatchServing(f.ctx, group, "app"), nextSlot: time.Now().Truncate(time.Minute).Add(time.Minute)}
}

func readJSON[T any](f fleet, cluster string, args ...string) (report T, _ error) {
	out, err := f.launch(cluster, "", f.bin("kubectl-baton"), append(args, "-o", "json")...)()
	return report, errors.Join(err, json.Unmarshal([]byte(out), &report))
}

// check compares all that happened since the last call, once the group has settled in active. It asks the cluster from.
func (a *audit) check(from, active string, killed bool) {
	a.t.Helper()
	a.await("status in "+from+" to agree with the pods", func() error {
		seen, err := readJSON[view.View](a.fleet, from, "status", a.group)
		if err == nil && (seen.Groups[0].State != view.Running || !slices.Equal(seen.Groups[0].Running, []string{active})) {
			err = fmt.Errorf("it says %s in %v", seen.Groups[0].State, seen.Groups[0].Running)
		}
		return err
	})
	orders := a.finishedOrders()
	samples := a.take()
	a.await("history in "+from+" to agree with the pods and Jobs", func() error {
		history, err := readJSON[struct{ Moves []view.Move }](a.fleet, from, "history", a.group)
		if err != nil {
			return err
		}
		return errors.Join(noOutageIsMissing(history.Moves, samples, killed), noOutageIsFalse(history.Moves, samples), a.slotsAgree(history.Moves), ordersAgree(orders, history.Moves, samples))
	})
	a.outages, a.orders = a.outages+len(observedOutages(samples)), a.orders+len(orders)
}

// finishedOrders waits for the result of each order, and then deletes it.
func (a *audit) finishedOrders() (finished []v1alpha1.FailoverOrder) {
	for _, c := range a.Clusters() {
		var list v1alpha1.FailoverOrderList
		a.await("the orders in "+c.Name+" to end", func() error {
			err := c.Client.List(a.ctx, &list)
			for _, o := range list.Items {
				if o.Status.Phase != v1alpha1.OrderDone && o.Status.Phase != v1alpha1.OrderFailed {
					err = fmt.Errorf("one is %+v", o.Status)
				}
			}
			return err
		})
		finished = append(finished, list.Items...)
		a.must(c.Client.DeleteAllOf(a.ctx, &v1alpha1.FailoverOrder{}))
	}
	return finished
}

// observedOutages returns the samples before and after each time in which no pod was Ready, or the cluster changed.
func observedOutages(samples []sandbox.Sample) (outages [][2]sandbox.Sample) {
	var last sandbox.Sample
	for i, s := range samples {
		if s.Serving != "" {
			if last.Serving != "" && (s.Serving != last.Serving || samples[i-1].Serving == "" && s.At.Sub(last.At) > tolerance) {
				outages = append(outages, [2]sandbox.Sample{last, s})
			}
			last = s
		}
	}
	return outages
}

func noOutageIsMissing(moves []view.Move, samples []sandbox.Sample, killed bool) error {
	for _, o := range observedOutages(samples) {
		if killed && o[0].Serving == o[1].Serving {
			continue // The pods of a sandbox are Ready as soon as their cluster is back, so Baton has nothing to see.
		}
		if !slices.ContainsFunc(moves, func(m view.Move) bool {
			from, by, up := m.Outcome.DownFrom, m.Outcome.DownBy, m.Outcome.UpAt
			return m.To == o[1].Serving && up != nil && up.Sub(o[1].At).Abs() < tolerance &&
				o[0].At.Before(by.Add(tolerance)) && (from == nil || o[0].At.After(from.Add(-tolerance)))
		}) {
			return fmt.Errorf("no pod was Ready between %+v and %+v, and history has %s", o[0], o[1], must(json.Marshal(moves)))
		}
	}
	return nil
}

func noOutageIsFalse(moves []view.Move, samples []sandbox.Sample) error {
	for _, m := range moves {
		for _, s := range samples {
			if o := m.Outcome; o.UpAt != nil && s.Serving != "" && s.At.After(o.DownBy.Add(tolerance)) && s.At.Before(o.UpAt.Add(-tolerance)) {
				return fmt.Errorf("a pod was Ready at %+v, within the outage of %s", s, must(json.Marshal(m)))
			}
		}
	}
	return nil
}

// ordersAgree requires that a switch is Done if and only if it moved the group to a cluster whose pods became Ready.
func ordersAgree(orders []v1alpha1.FailoverOrder, moves []view.Move, samples []sandbox.Sample) error {
	for _, o := range orders {
		to, placed := string(o.Spec.Cluster), o.CreationTimestamp.Time
		served := slices.ContainsFunc(samples, func(s sandbox.Sample) bool { return s.Serving == to && s.At.After(placed) })
		switched := slices.ContainsFunc(moves, func(m view.Move) bool {
			return m.To == to && m.Cause == "Order" && m.Outcome.ReadyAt != nil && m.Outcome.ReadyAt.After(placed)
		})
		if done := o.Status.Phase == v1alpha1.OrderDone; done && !served || !done && switched {
			return fmt.Errorf("the switch to %s is %+v; it served: %t; an order moved the group there: %t", to, o.Status, served, switched)
		}
	}
	return nil
}

var skippedRange = regexp.MustCompile(`(?:at|from) ([\w:-]+)(?: to ([\w:-]+))?`)

// slotsAgree requires that each slot of the CronJob has succeeded in exactly one cluster, was cut short, or is named as skipped.
func (a *audit) slotsAgree(moves []view.Move) error {
	for _, m := range moves {
		for _, match := range skippedRange.FindAllStringSubmatch(m.Outcome.Skipped, -1) {
			a.skipped = append(a.skipped, [2]time.Time{must(time.Parse(time.RFC3339, match[1])), must(time.Parse(time.RFC3339, max(match[1], match[2])))})
		}
	}
	ran := map[time.Time][]string{}
	for _, c := range a.Clusters() {
		var jobs batchv1.JobList
		if err := c.Client.List(a.ctx, &jobs, client.InNamespace(a.group)); err != nil {
			return err
		}
		for _, job := range jobs.Items {
			if slot := core.SlotOf(job.Annotations); job.Status.Succeeded > 0 || job.Status.Failed > 0 && job.Annotations[core.AnnotationUnstarted] == "" {
				ran[slot] = append(ran[slot], c.Name)
			}
		}
	}
	for slot, clusters := range ran {
		if len(clusters) > 1 {
			return fmt.Errorf("the slot at %v ran in %v", slot, clusters)
		}
	}
	for ; time.Since(a.nextSlot) > tolerance; a.nextSlot, a.slots = a.nextSlot.Add(time.Minute), a.slots+1 {
		slot := a.nextSlot.UTC()
		if ran[slot] == nil && !slices.ContainsFunc(a.skipped, func(r [2]time.Time) bool { return !slot.Before(r[0]) && !slot.After(r[1]) }) {
			return fmt.Errorf("the slot at %v has neither run nor been named as skipped", slot)
		}
	}
	return nil
}
