package agent

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/baton-k8s/baton/pkg/core/member"
)

// leaseMetrics show how near this replica's leases come to lapsing.
type leaseMetrics struct {
	gaps   prometheus.Histogram
	lapses prometheus.Counter
}

func newLeaseMetrics(registerer prometheus.Registerer) leaseMetrics {
	metrics := promauto.With(registerer)
	return leaseMetrics{
		gaps: metrics.NewHistogram(prometheus.HistogramOpts{
			Name: "baton_renewal_gap_seconds", Help: "From when a held seat's last granted renewal was sent until the next was granted.",
			Buckets: []float64{1.1, 1.25, 1.5, 2, 3, 5, 10, 30},
		}),
		lapses: metrics.NewCounter(prometheus.CounterOpts{
			Name: "baton_lease_lapses_total", Help: "Leases that ran out while this cluster held their seat.",
		}),
	}
}

func (l leaseMetrics) observe(w member.Work) {
	for _, gap := range w.RenewalGaps {
		l.gaps.Observe(gap.Seconds())
	}
	l.lapses.Add(float64(w.Lapses))
}
