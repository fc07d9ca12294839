package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/inject"
	"github.com/baton-k8s/baton/pkg/verdict"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// patrolGap is the least time between two patrols, and patrolShare bounds their share of a core.
	patrolGap   = 200 * time.Millisecond
	patrolShare = 50
	maxRollable = 20
)

// The warden looks after the guards of all groups. It is apart from their loops,
// as none of its work is on the path of a handover.
type warden struct {
	s     *Sweeper
	alarm bell
	// seen is the result of the last patrol. It is never nil.
	seen atomic.Pointer[oversight]

	// waits holds since when each pod has been stuck.
	waits map[hitch]time.Time
}

type oversight struct {
	reports map[string]verdict.Guards
	// namespaces may get exclusive pods, and owners are podOwners of the workloads that want guards. Both are sorted.
	namespaces, owners []string
}

func newWarden(s *Sweeper) *warden {
	w := &warden{s: s, alarm: newBell()}
	w.seen.Store(&oversight{})
	return w
}

// A patrol is one look at all guards.
type patrol struct {
	*warden
	timer
	kit inject.Kit
	// acting says that this replica is responsible, and can make guards.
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
		w.s.canaries.tend(r, r.sites)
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
	kit, lack := s.supplies.kit()
	r.kit, r.acting = kit, lack == nil && s.responsible()
	r.fresh.reports = map[string]verdict.Guards{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(s.Groups(), s.inventory.groups()...)))) {
		stance := s.Stance(name)
		report := r.surveyGroup(name, stance)
		if lack != nil && stance.Verdict.Rules.Guard {
			report.Rollable, report.Faults = nil, []string{lack.Error()}
		}
		if report.Unguarded > 0 || report.Faults != nil {
			r.fresh.reports[name] = report
		}
	}
	for at := range r.sites {
		r.fresh.namespaces = append(r.fresh.namespaces, at.namespace)
	}
	slices.Sort(r.fresh.namespaces)
	slices.Sort(r.fresh.owners)
	r.fresh.namespaces, r.fresh.owners = slices.Compact(r.fresh.namespaces), slices.Compact(r.fresh.owners)

	fresh := r.fresh
	old := r.seen.Swap(&fresh)
	if old.reports == nil || !slices.Equal(old.namespaces, fresh.namespaces) || !slices.Equal(old.owners, fresh.owners) {
		s.hooks.changed.ring()
	}
	for _, name := range s.Groups() {
		if !reflect.DeepEqual(old.reports[name], fresh.reports[name]) {
			s.wake(name)
		}
	}
}

// want adds a namespace's sites. needed is the form that its pods lack, if any.
func (r *patrol) want(namespace string, needed inject.Form) {
	for _, form := range []inject.Form{inject.AsUser, inject.AsRoot} {
		at := site{namespace, form}
		r.sites[at] = r.sites[at] || form == needed
	}
}

func (r *patrol) surveyGroup(name string, stance workload.Stance) verdict.Guards {
	if rules := stance.Verdict.Rules; rules.Guard {
		for _, namespace := range rules.Namespaces {
			if namespace != "*" && namespace != r.s.cfg.Namespace {
				r.want(namespace, "")
			}
		}
	}
	var report verdict.Guards
	type bare struct {
		name    string
		created time.Time
	}
	var rollable []bare
	faults, met := map[string]struct{}{}, map[string]bool{}
	for _, m := range r.s.inventory.members(name, true) {
		if m.gone() || m.Owned() {
			continue
		}
		if stance.Stops(m.Object) {
			r.fresh.namespaces = append(r.fresh.namespaces, m.Ref.Namespace)
		}
		wanted := stance.Guards(m.Object)
		if wanted {
			r.fresh.owners = append(r.fresh.owners, podOwners(m)...)
		}
		if wanted && !met[m.Ref.Namespace] {
			met[m.Ref.Namespace] = true
			r.want(m.Ref.Namespace, inject.AsUser)
			if _, known := r.s.canaries.finding(site{m.Ref.Namespace, inject.AsRoot}, r.kit); !known {
				r.want(m.Ref.Namespace, inject.AsRoot)
			}
			if fault, _ := r.siteFault(site{m.Ref.Namespace, inject.AsUser}); fault != "" {
				faults[fault] = struct{}{}
			}
		}
		r.mend(m, stance)
		for _, pod := range m.pods {
			if !wanted || pod.terminating() || r.guarded(m, pod.guard) || pod.guard.Group == "" && pod.guard.OptedOut {
				continue
			}
			report.Unguarded++
			if fault, proven := r.whyUnguarded(m, pod.guard); fault != "" {
				faults[fault] = struct{}{}
			} else if proven && !m.Kind.Batch() && !m.Kind.StartsJobs && stance.Action(m.Object) == verdict.Run {
				rollable = append(rollable, bare{m.Ref.Namespace + "/" + pod.name, pod.created})
			}
		}
	}
	slices.SortStableFunc(rollable, func(a, b bare) int { return a.created.Compare(b.created) })
	for _, pod := range rollable[:min(len(rollable), maxRollable)] {
		report.Rollable = append(report.Rollable, pod.name)
	}
	if report.Faults = slices.Sorted(maps.Keys(faults)); len(faults) > maxCases {
		report.Faults = append(report.Faults[:maxCases], fmt.Sprintf("and %d more", len(faults)-maxCases))
	}
	return report
}

func (r *patrol) guarded(m member, g inject.Sight) bool {
	return g.Armed() && g.Group == m.Group && g.Key == r.kit.Key && g.Fault == ""
}

// whyUnguarded returns what a replacement would not mend, and whether a canary has shown that it would mend the rest.
func (r *patrol) whyUnguarded(m member, g inject.Sight) (fault string, proven bool) {
	switch {
	case g.Obstacle != "":
		return m.Key + " cannot be guarded: " + g.Obstacle, false
	case g.Fault != "":
		return fmt.Sprintf("a guard of %s cannot start: %s", m.Key, g.Fault), false
	}
	r.want(m.Ref.Namespace, g.Form)
	return r.siteFault(site{m.Ref.Namespace, g.Form})
}

func (r *patrol) siteFault(at site) (fault string, proven bool) {
	f, known := r.s.canaries.finding(at, r.kit)
	if known && f.Fault != "" {
		return "new pods in namespace " + at.namespace + " get no guard: " + f.Fault, false
	}
	return "", known
}
