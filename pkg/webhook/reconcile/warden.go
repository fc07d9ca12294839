package reconcile

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

const (
	// patrolGap is the least time between two patrols, and patrolShare bounds their share of a core.
	patrolGap   = 200 * time.Millisecond
	patrolShare = 50
	maxRollable = 20
)

// The warden looks after the guards of all groups. It is apart from their loops, as a handover
// needs it only to list a workload for admission once the cluster has refused to park that.
type warden struct {
	s     *Sweeper
	alarm bell
	// seen is the result of the last patrol. It is never nil.
	seen atomic.Pointer[oversight]

	// labelling counts the writes to labels that have not ended, and labelWrites limits those in flight.
	labelling   atomic.Int64
	labelWrites chan struct{}

	// waits holds since when each pod has been stuck.
	waits map[hitch]time.Time
}

type oversight struct {
	reports map[string]guardStatus
	pods    podScope
	// demands has the workloads that need guards, for each namespace that has a quota.
	demands map[string][]guards.Demand
}

// guardStatus is what a patrol found in one group.
type guardStatus struct {
	contract.Guards
	// unguardedGrace is the longest termination grace of the exclusive pods that no guard would stop.
	unguardedGrace time.Duration
	// cannotStart says why new pods would be refused.
	cannotStart string
	// rolling has the keys of the Deployments that lack only the pod that Baton may have evicted.
	rolling []string
}

func newWarden(s *Sweeper) *warden {
	w := &warden{s: s, alarm: newBell(), labelWrites: make(chan struct{}, proofsAtOnce)}
	w.seen.Store(&oversight{})
	return w
}

// A patrol is one look at all guards.
type patrol struct {
	*warden
	timer
	kit inject.SidecarConfig
	// lack says why guards cannot be made, and quotaFaults which namespaces have no room for them.
	lack        error
	quotaFaults map[string]string
	// acting says that this replica is responsible, and so makes the writes.
	acting bool
	waited map[hitch]time.Time
	sites  map[site]bool
	fresh  oversight

	ctx   context.Context
	tasks errgroup.Group
}

func (w *warden) run(ctx context.Context) {
	for failing := false; ; {
		r := &patrol{warden: w, timer: newTimer(), waited: map[hitch]time.Time{}, sites: map[site]bool{}, ctx: ctx}
		r.tasks.SetLimit(proofsAtOnce)
		r.survey()
		rest := max(patrolGap, patrolShare*time.Since(r.now))
		if r.lack == nil {
			w.s.canaries.tend(r, r.sites)
		}
		err := r.tasks.Wait()
		if err != nil && !failing && ctx.Err() == nil {
			w.s.cfg.Log.Warn("a write for the guards failed; retrying", "error", err)
		}
		if failing, w.waits = err != nil, r.waited; failing {
			r.recheck(retryDelay)
		}
		if !bell(nil).wait(ctx, min(rest, retryDelay)) || !w.alarm.wait(ctx, time.Until(r.now.Add(r.again))) {
			return
		}
	}
}

// do starts a write, if this replica is the one to make it.
func (r *patrol) do(write func(context.Context) error) {
	if r.acting {
		r.tasks.Go(func() error {
			ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
			defer cancel()
			return write(ctx)
		})
	}
}

// wait returns once the writes have ended. The next Wait still gives their first error.
func (r *patrol) wait() { _ = r.tasks.Wait() }

// A hitch is a pod that its guard holds, or else whose guard does not start.
type hitch struct {
	pod  types.UID
	held bool
}

// outlasts notes a hitch, and says whether every patrol for d has seen it. Time
// counts only while this replica acts, as its cache may otherwise be frozen.
func (r *patrol) outlasts(h hitch, d time.Duration) bool {
	if !r.acting {
		return false
	}
	r.waited[h] = cmp.Or(r.waits[h], r.now)
	return !r.until(r.waited[h].Add(d))
}

func (r *patrol) survey() {
	s := r.s
	r.kit, r.lack = s.supplies.kit()
	r.acting, r.fresh.reports = s.responsible(), map[string]guardStatus{}
	groups := s.groupMembers()
	r.judgeQuotas(groups)
	for _, g := range groups {
		r.fresh.pods.add(s, g)
		if status := r.surveyGroup(g); !reflect.ValueOf(status).IsZero() {
			r.fresh.reports[g.name] = status
		}
	}
	r.fresh.pods.sort()

	fresh := r.fresh
	old := r.seen.Swap(&fresh)
	if old.reports == nil || !reflect.DeepEqual(old.pods, fresh.pods) {
		s.hooks.changed.ring()
	}
	for _, name := range s.Groups() {
		if !reflect.DeepEqual(old.reports[name], fresh.reports[name]) {
			s.wake(name)
		}
	}
	for _, g := range groups {
		for _, m := range g.members {
			r.labelPods(m, g.stance)
		}
	}
	s.upgrade.prune(r, groups)
	s.cfg.Verdicts.Report(contract.Report{MissingGroups: s.missingGroups(groups)})
}

// missingGroups returns the first of the groups that have members here and do not exist.
func (s *Sweeper) missingGroups(groups []groupMembers) (missing []contract.MissingGroup) {
	for _, g := range groups {
		if !g.stance.Known && len(g.members) > 0 && len(missing) < contract.MaxMissingGroups {
			missing = append(missing, contract.MissingGroup{
				Name: g.name, Workload: g.members[0].Key, Count: int32(len(g.members)), //nolint:gosec // A cluster has far fewer.
				Nearest: workload.NearestGroup(g.name, s.Groups()),
			})
		}
	}
	return missing
}

// groupMembers is one group with all its members and their pods.
type groupMembers struct {
	name    string
	stance  workload.DesiredState
	members []member
}

// groupMembers returns every group that exists or has members, sorted.
func (s *Sweeper) groupMembers() (groups []groupMembers) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(s.Groups(), s.inventory.groups()...)))) {
		if name != "" {
			groups = append(groups, groupMembers{name, s.Stance(name), s.inventory.members(name, true)})
		}
	}
	return groups
}

// want adds a namespace's sites. needed is the form that its pods lack, if any.
func (r *patrol) want(namespace string, needed inject.Form) {
	for _, form := range []inject.Form{inject.AsUser, inject.AsRoot} {
		at := site{namespace, form}
		r.sites[at] = r.sites[at] || form == needed
	}
}
