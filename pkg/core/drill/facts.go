package drill

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// calmTime is how long after a failover or an outage an unattended drill may begin.
const calmTime = time.Hour

// The results of a check that a drill acts on. Any other is unknown.
const (
	checkPass = "Pass"
	checkFail = "Fail"
)

// Facts are what the leader knows of a group now.
type Facts struct {
	handover.Status
	Now time.Time
	// Moves is History in the form that the record stores.
	Moves  []v1alpha1.Move
	Orders order.Effect
	// Switching says that a switch awaits its move, or that a drill is in its stay.
	Switching bool
	// OlderDrill names an unfinished drill of the group that was ordered earlier in this cluster, if there is one.
	OlderDrill string
	// Unready says why this cluster cannot judge the group yet, as just after a restart.
	Unready      string
	SilentVoters []string
}

func (f Facts) cluster(name string) handover.ClusterStatus {
	if i := slices.IndexFunc(f.Clusters, func(c handover.ClusterStatus) bool { return c.Name == name }); i >= 0 {
		return f.Clusters[i]
	}
	return handover.ClusterStatus{}
}

// latest returns the newest move, or the zero Move.
func (f Facts) latest() v1alpha1.Move {
	if len(f.Moves) == 0 {
		return v1alpha1.Move{}
	}
	return f.Moves[0]
}

// where says where the group is.
func (f Facts) where() string {
	if len(f.Active) == 0 {
		return "No cluster is known to be active"
	}
	return "The group is in " + handover.ListFew(f.Active)
}

// hold says which operator's order forbids a drill to move the group, or is empty.
func (f Facts) hold(origin string) string {
	switch {
	case f.Orders.Pause != nil:
		return "the group is paused"
	case f.Orders.Force != nil:
		return "the group is forced"
	case f.Orders.Drains(origin):
		return origin + " is drained"
	}
	return ""
}

// refusal says why a drill between two clusters must not begin, or is empty. The Switch's own validation adds to it.
func (f Facts) refusal(from, to string) string {
	origin, target := f.cluster(from), f.cluster(to)
	var lacks []string
	has := make(map[string]bool, len(target.Workloads))
	for _, w := range target.Workloads {
		has[w.Key] = true
	}
	for _, w := range origin.Workloads {
		if w.Running && !has[w.Key] && !strings.HasPrefix(w.Key, "Job/") { // A Job may have been started in one cluster only.
			lacks = append(lacks, w.Key)
		}
	}
	switch {
	case f.Observe:
		return "the group is in Observe mode, which moves nothing"
	case f.hold(from) != "":
		return f.hold(from)
	case f.OlderDrill != "":
		return "drill " + f.OlderDrill + " is under way"
	case f.Switching:
		return "a switch or another drill is under way"
	case len(f.Active) == 0 || slices.ContainsFunc(f.Active, func(name string) bool { return !ready(f.cluster(name)) }):
		return "the group is not running and ready"
	case !origin.Fit():
		return fmt.Sprintf("%s could not take the group back: %s", from, handover.ListFew(slices.Concat(origin.Unhealthy, origin.Unfit)))
	case lacks != nil:
		return to + " lacks " + handover.ListFew(lacks)
	}
	return checkThat(target, func(result string) bool { return result != checkPass })
}

// incident says why an unattended drill must not begin, or is empty.
func (f Facts) incident() string {
	switch {
	case f.Blocked.Message != "":
		return f.Blocked.Message
	case len(f.Orders.Drained) > 0:
		return handover.ListFew(f.Orders.Drained) + " is drained"
	case len(f.SilentVoters) > 0:
		return handover.ListFew(f.SilentVoters) + " does not answer"
	}
	for _, c := range f.Clusters {
		if c.Silent {
			return c.Name + " does not answer"
		} else if len(c.Unhealthy) > 0 {
			return c.Name + " is unhealthy: " + handover.ListFew(c.Unhealthy)
		}
	}
	for _, m := range f.History {
		unplanned := m.Cause == handover.CauseLost || m.Cause == handover.CauseUnhealthy || m.Cause == handover.CauseForce
		if unplanned && f.Now.Sub(time.Unix(m.At, 0)) < calmTime {
			return "the group failed over within the last hour: " + m.Message
		}
	}
	for _, o := range f.Outages {
		if f.Now.Sub(time.UnixMilli(o.EndedAt)) < calmTime {
			return "the group had an outage within the last hour: " + o.Message
		}
	}
	return ""
}

// fault says what is wrong with the group in the cluster that the given move took it to, or is empty.
func (f Facts) fault(name string, move int64) string {
	c := f.cluster(name)
	if failed := checkThat(c, func(result string) bool { return result == checkFail }); failed != "" {
		return failed
	}
	i := slices.IndexFunc(f.Outages, func(o handover.Outage) bool { return o.Cluster == name && int64(o.After) == move }) //nolint:gosec // Numbers are below 2^53.
	switch unready := handover.NotReady(c.Workloads); {
	case len(c.Unhealthy) > 0:
		return name + " is unhealthy: " + handover.ListFew(c.Unhealthy)
	case i >= 0:
		return f.Outages[i].Message
	case unready != "" && c.Reported && !c.Silent && c.Phase != handover.Stopping:
		return "these are not ready in " + name + ": " + unready
	}
	return ""
}

// doubt says why a cluster is not known to run the group well, or is empty.
func doubt(c handover.ClusterStatus) string {
	if !ready(c) {
		return "it does not report the group as running and ready"
	}
	return checkThat(c, func(result string) bool { return result != checkPass })
}

func ready(c handover.ClusterStatus) bool {
	return c.Phase == handover.Active && c.Reported && handover.NotReady(c.Workloads) == "" &&
		slices.ContainsFunc(c.Workloads, func(w contract.Workload) bool { return w.Running })
}

// checkThat describes the first of a cluster's checks whose result matches, or is empty.
func checkThat(c handover.ClusterStatus, matches func(result string) bool) string {
	for _, check := range c.Checks {
		if matches(check.Result) {
			return fmt.Sprintf("check %s has the result %s in %s: %s", check.Name, check.Result, c.Name, cmp.Or(check.Message, "it gave no message"))
		}
	}
	return ""
}
