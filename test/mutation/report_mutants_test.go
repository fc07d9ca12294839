package mutation

func init() {
	const (
		slots    = "pkg/workload/slots.go"
		schedule = "pkg/workload/schedule.go"
		outcome  = "pkg/core/handover/outcome.go"
		workload = "./pkg/workload"

		unstarted = "TestASlotWhoseJobHasNotStarted"
		wakes     = "TestAWorkloadThatWasStoppedOnPurpose"
	)
	mutants = append(mutants, []mutant{
		{"a slot with no pod counts as run", slots, "return j.State == SlotPodless || j.State == SlotPending && !final", "return false", simulation, unstarted},
		{"a slot whose pod may have started runs again", slots, "return j.State == SlotPodless ||", "return j.State >= SlotPodless ||", simulation, unstarted},
		{"a proof leaves a slot open that may yet start", slots, "SlotPending && !final", "SlotPending", workload, "TestWhatBecomesOfTheSlots"},
		{"missed slots go unreported", schedule, "o.missedUntil(until, s.Now)", "time.Time{}", simulation, "TestEverySlotOfALongOutage"},
		{"a takeover drops the request of a stopped workload", "pkg/workload/decide.go", "== o.Kind.Parked && r.Halted:", "== o.Kind.Parked && false:", workload, wakes},
		{"a wake-up in the old active is not followed", "pkg/workload/remote.go", "r.Cluster == cluster && ok && !w.Halted", "ok && w.Key == cluster", workload, wakes},
		{"a lapse is not recorded", "pkg/core/handover/group.go", "g.watchOutages()", "", simulation, "TestALapseThatEnds"},
		{"an outage begins when the pods are gone", outcome, "cmp.Or(h.StoppingAt, o.BeganAt)", "h.StoppedAt", simulation, "TestAPlannedMovesOutage"},
	}...)
}
