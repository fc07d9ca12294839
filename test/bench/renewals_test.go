package bench

import (
	"math"
	"testing"

	"github.com/baton-k8s/baton/test/sandbox"
)

// renewals reads how the replicas' leases have fared since they started. longest,
// in seconds, is the bound of the histogram's bucket that holds the longest gap.
func renewals(b *testing.B, replicas ...*sandbox.Replica) (lapses, longest float64) {
	b.Helper()
	for _, r := range replicas {
		metrics, err := r.Gossip.Metrics(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		count, ok := metrics.Sum("baton_lease_lapses_total")
		if !ok {
			b.Fatalf("%s does not count lapses", r.Name)
		}
		lapses += count
		gaps := metrics["baton_renewal_gap_seconds"].GetMetric()[0].GetHistogram()
		below, top := uint64(0), 0.0
		for _, bucket := range gaps.GetBucket() {
			if !math.IsInf(bucket.GetUpperBound(), 1) { // JSON has no infinity, and by then the lapse is counted.
				top = bucket.GetUpperBound()
			}
			if bucket.GetCumulativeCount() > below {
				below, longest = bucket.GetCumulativeCount(), max(longest, top)
			}
		}
	}
	return lapses, longest
}
