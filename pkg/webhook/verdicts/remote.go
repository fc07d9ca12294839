package verdicts

import (
	"fmt"
	"slices"
	"sync"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// remoteWorkloads indexes the workloads of each group's active clusters. A workload that is being
// relabelled is in two groups for a while, and each group's lease alone would let it run.
type remoteWorkloads struct {
	mu     sync.RWMutex // guards the rest
	groups map[string]remoteGroup
	// byKey has, for each workload key, the groups in which another cluster has that workload.
	byKey map[string][]string
}

type remoteGroup struct {
	clusters []string
	// holders are the other clusters that may be running the group.
	holders []contract.Remote
	// reported means that some cluster is active, and that every active one is this one or has reported its workloads.
	reported bool
}

func readGroup(v contract.Verdict) remoteGroup {
	g := remoteGroup{clusters: v.Clusters}
	activeHere := v.Actions.DestroyBeforeCreate == contract.Run
	for _, r := range v.Remote {
		if r.Active {
			g.holders = append(g.holders, r)
		}
	}
	others := len(v.Active)
	if activeHere {
		others--
	}
	if g.reported = len(v.Active) > 0 && len(g.holders) >= others; !g.reported && !activeHere {
		for _, r := range v.Remote {
			if r.Previous && !r.Active {
				g.holders = append(g.holders, r)
			}
		}
	}
	return g
}

func sameKeys(a, b contract.Remote) bool {
	return slices.EqualFunc(a.Workloads, b.Workloads, func(a, b contract.Workload) bool { return a.Key == b.Key })
}

// set takes a group's verdict, which is zero if the group is gone.
func (x *remoteWorkloads) set(name string, v contract.Verdict) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.groups == nil {
		x.groups, x.byKey = map[string]remoteGroup{}, map[string][]string{}
	}
	old, g := x.groups[name], remoteGroup{}
	if delete(x.groups, name); v.Name != "" && !v.Rules.Observe {
		g = readGroup(v)
		x.groups[name] = g
	}
	if slices.EqualFunc(old.holders, g.holders, sameKeys) {
		return
	}
	for _, r := range old.holders {
		for _, w := range r.Workloads {
			if x.byKey[w.Key] = slices.DeleteFunc(x.byKey[w.Key], func(group string) bool { return group == name }); len(x.byKey[w.Key]) == 0 {
				delete(x.byKey, w.Key)
			}
		}
	}
	for _, r := range g.holders {
		for _, w := range r.Workloads {
			x.byKey[w.Key] = append(x.byKey[w.Key], name)
		}
	}
}

// Rival says why o may be running elsewhere under a group other than own, or is empty.
// Groups that share no cluster may each have a workload of the same name.
func (x *remoteWorkloads) Rival(o *workload.Object, own contract.Verdict, from string) string {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, name := range x.byKey[o.Key] {
		if name != own.Name && (name == from || slices.ContainsFunc(x.groups[name].clusters, func(c string) bool { return slices.Contains(own.Clusters, c) })) {
			return fmt.Sprintf("the cluster that runs group %s has it in that group, and may be running it; give it the same label in every cluster", name)
		}
	}
	if g, exists := x.groups[from]; exists && from != own.Name && !g.reported {
		return fmt.Sprintf("it was in group %s, whose active has not reported that it has stopped there", from)
	}
	return ""
}
