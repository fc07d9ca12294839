package handover

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// stuckTimeout is how long a workload must have had a fault that needs a person. A kubelet tries a failed pull again after 10 s.
const stuckTimeout = 15 * time.Second

// startupWatch makes a cluster unhealthy well before readyTimeout if its takeover cannot succeed. It ignores faults
// that come later: a wrong image that is rolled out to a running group would be as wrong in any other cluster.
type startupWatch struct{ stuck stopwatch }

// takingOver reports whether this cluster got its seat from another by the given move, and has not had the workloads ready since.
func takingOver(v *view, h *history, own Move) bool {
	m, found := h.find(own)
	return found && v.seats.takenBy(m) && m.From != "" && m.From != v.self && m.Outcome.ReadyAt == 0
}

// failure says why the takeover has failed, or is empty.
func (w *startupWatch) failure(v *view, workloads []contract.Workload, takingOver bool) string {
	i := -1
	if takingOver {
		i = slices.IndexFunc(workloads, func(w contract.Workload) bool { return w.Stuck })
	}
	if w.stuck.elapsed(v.env.Now, i >= 0) < stuckTimeout {
		return ""
	}
	return workloads[i].Key + " cannot start: " + workloads[i].Cause
}
