package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math"
)

// Renewals sums up the lease renewals of some replicas since they started.
type Renewals struct {
	Lapses float64
	// Longest is the bound, in seconds, of the histogram's bucket that holds the longest gap between two renewals.
	Longest float64
}

// ReadRenewals fails if none of the replicas has renewed a lease.
func ReadRenewals(ctx context.Context, replicas ...*Replica) (all Renewals, _ error) {
	for _, r := range replicas {
		metrics, err := r.Gossip.Metrics(ctx)
		if err != nil {
			return all, err
		}
		lapses, ok := metrics.Sum("baton_lease_lapses_total")
		if !ok {
			return all, fmt.Errorf("%s does not count lapses", r.Name)
		}
		all.Lapses += lapses
		below, top := uint64(0), 0.0
		for _, bucket := range metrics["baton_renewal_gap_seconds"].GetMetric()[0].GetHistogram().GetBucket() {
			if !math.IsInf(bucket.GetUpperBound(), 1) { // JSON has no infinity, and by then the lapse is counted.
				top = bucket.GetUpperBound()
			}
			if bucket.GetCumulativeCount() > below {
				below, all.Longest = bucket.GetCumulativeCount(), max(all.Longest, top)
			}
		}
	}
	if all.Longest == 0 {
		return all, errors.New("no replica has renewed a lease")
	}
	return all, nil
}
