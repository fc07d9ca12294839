package workload

import (
	"slices"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Berlin's clocks go forward at 01:00 UTC on 29 March 2026, and back at 01:00 UTC on 25 October.
func TestAPlannedHandoverAcrossADaylightSavingChangeRunsEachSlotOnce(t *testing.T) {
	const zone, step = "Europe/Berlin", 10 * time.Minute
	for _, line := range []string{"30 2 * * *", "0 * * * *", "*/20 1-3 * * *"} {
		schedule, err := cron.ParseStandard("TZ=" + zone + " " + line)
		if err != nil {
			t.Fatal(err)
		}
		// slots are those that a CronJob controller runs, given the last that its object shows.
		slots := func(last, until time.Time) (ran []time.Time) {
			for slot := schedule.Next(last); !slot.After(until); slot = schedule.Next(slot) {
				ran = append(ran, slot.UTC())
			}
			return ran
		}
		for _, change := range []time.Time{at(t, "2026-03-29 01:00"), at(t, "2026-10-25 01:00")} {
			start, end := change.Add(-48*time.Hour), change.Add(48*time.Hour)
			for stop := change.Add(-2 * time.Hour); stop.Before(change.Add(2 * time.Hour)); stop = stop.Add(step) {
				old := slots(start, stop)
				s := desired(contract.Run)
				s.Verdict.Remote = []contract.Remote{{Previous: true, Workloads: []contract.Workload{{Key: "CronJob/ns/x", LastSlot: old[len(old)-1]}}}}
				mark := s.Mark(cronJob(t, line, zone, start).read(), time.Time{})
				if got := slices.Concat(old, slots(mark.Time, end)); mark.Skipped.Count > 0 || !slices.EqualFunc(got, slots(start, end), time.Time.Equal) {
					t.Fatalf("%q, handed over at %v with mark %+v, ran %v", line, stop, mark, got)
				}
			}
		}
	}
}
