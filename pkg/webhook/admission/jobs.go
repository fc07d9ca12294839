package admission

import (
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload"
)

// job refuses a Job made from a CronJob that must not run here: by hand, or by a controller
// that has not seen a park. The slot then stays open for the next active.
func (m Mutator) job(job *workload.Object) admission.Response {
	parent := m.Cluster.Workload(job.Owner)
	if parent == nil {
		return admission.Allowed("")
	}
	if why := m.Cluster.Stance(parent.Group).AdmitJob(parent, job.Slot, m.Cluster.Presence(parent)); why != "" {
		return admission.Denied(why)
	}
	return admission.Allowed("")
}
