package reconcile

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

const (
	allowancesName    = "baton-allowances"
	allowancesVersion = 1
	// holdsPodsAnnotation is on baton-derived unless a release wrote it that parked workloads and held no pods.
	holdsPodsAnnotation = "baton.dev/holds-pods"
)

// upgrade keeps the first start after such a release from stopping anything. It lists, once, what the
// pod rules would stop or refuse. Those workloads are reported, and the list only ever shrinks.
type upgrade struct {
	s *Sweeper
	// stored is nil unless the ConfigMap exists.
	stored atomic.Pointer[allowances]
}

type allowances struct {
	created time.Time
	byUID   map[types.UID]workload.Allowance
	groups  map[types.UID]string
}

// storedAllowance is one value of the ConfigMap, whose keys are UIDs.
type storedAllowance struct {
	Version  int    `json:"version"`
	Group    string `json:"group"`
	Workload string `json:"workload,omitempty"`
	workload.Allowance
}

func (a storedAllowance) encode() string {
	a.Version = allowancesVersion
	data, _ := json.Marshal(a) // Strings, numbers and booleans always encode.
	return string(data)
}

func readAllowances(m *corev1.ConfigMap) *allowances {
	a := &allowances{m.CreationTimestamp.Time, map[types.UID]workload.Allowance{}, map[types.UID]string{}}
	for uid, text := range m.Data {
		var stored storedAllowance
		if json.Unmarshal([]byte(text), &stored) == nil && stored.Version == allowancesVersion {
			a.byUID[types.UID(uid)], a.groups[types.UID(uid)] = stored.Allowance, stored.Group
		}
	}
	return a
}

func (u *upgrade) allowances() map[types.UID]workload.Allowance {
	if stored := u.stored.Load(); stored != nil {
		return stored.byUID
	}
	return nil
}

func (u *upgrade) watch(ctx context.Context) *feed {
	return follow(ctx, u.s, "configmaps", u.s.typed.CoreV1().ConfigMaps(u.s.cfg.Namespace), sink[*corev1.ConfigMap, *allowances]{
		fields: named(allowancesName), strip: readAllowances,
		set:    func(a *allowances) { u.stored.Store(a); u.s.wakeAll() },
		remove: func(*allowances) { u.stored.Store(nil); u.s.wakeAll() },
	})
}

// begin returns once the list exists or is known to be needless, or false if ctx ends first. It needs full caches.
func (u *upgrade) begin(ctx context.Context) bool {
	for u.stored.Load() == nil {
		needed, err := u.create(ctx)
		pause := 50 * time.Millisecond
		switch {
		case err == nil && !needed:
			return true
		case err != nil && !apierrors.IsAlreadyExists(err):
			u.s.cfg.Log.Warn("cannot record what ran before the upgrade; retrying", "error", err)
			pause = retryDelay
		}
		if !bell(nil).wait(ctx, pause) {
			return false
		}
	}
	return true
}

func (u *upgrade) create(ctx context.Context) (needed bool, _ error) {
	s := u.s
	derived, err := s.typed.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{FieldSelector: named(derivedHooks)})
	if err != nil || len(derived.Items) == 0 || derived.Items[0].Annotations[holdsPodsAnnotation] != "" {
		return false, err
	}
	list := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: allowancesName}, Data: map[string]string{}}
	for _, g := range s.groupMembers() {
		for _, m := range g.members {
			a := storedAllowance{Group: g.name, Workload: m.Key}
			a.OnStandby, a.Unguarded = ranOnStandby(m, g.stance), g.stance.Guards(m.Object) && s.lacksGuards(m)
			if a.Allowance == (workload.Allowance{}) {
				continue
			}
			list.Data[string(m.UID)] = a.encode()
			// When its template loses the label, its old ReplicaSet stands for the pods until they are replaced.
			for _, pod := range m.pods {
				if pod.ownerUID != "" && a.OnStandby {
					list.Data[string(pod.ownerUID)] = a.encode()
				}
			}
		}
	}
	_, err = s.typed.CoreV1().ConfigMaps(s.cfg.Namespace).Create(ctx, list, metav1.CreateOptions{FieldManager: workload.ManagerSweep})
	return true, err
}

// ranOnStandby leaves out a workload that the earlier release was itself about to park.
func ranOnStandby(m member, stance workload.DesiredState) bool {
	v := stance.Verdict
	if !stance.Controls(m.Object) || !m.Running() || v.Actions.DestroyBeforeCreate == contract.Run {
		return false
	}
	return m.Source == workload.TemplateLabel || !m.Parkable() || v.Standby && v.Lease == nil
}

// lacksGuards says that a member's new pods would be refused for their guard, or held by it for good.
func (s *Sweeper) lacksGuards(m member) bool {
	kit, _ := s.supplies.kit() // Without one no finding is known.
	fails := func(form inject.Form) bool {
		f, known := s.canaries.finding(site{m.Ref.Namespace, form}, kit)
		return known && f.Fault != ""
	}
	return m.template != nil && m.template.Obstacle != "" || fails(inject.AsUser) ||
		slices.ContainsFunc(m.pods, func(p *pod) bool { return p.guard.Group == "" && (p.guard.Obstacle != "" || fails(p.guard.Form)) })
}

// prune ends each allowance whose cause has gone, or that a Park order has ended.
func (u *upgrade) prune(r *patrol, groups []groupMembers) {
	stored := u.stored.Load()
	if stored == nil || len(stored.byUID) == 0 {
		return
	}
	members := map[types.UID]member{}
	for _, g := range groups {
		for _, m := range g.members {
			members[m.UID] = m
		}
	}
	changes := map[string]*string{}
	for uid, old := range stored.byUID {
		a := storedAllowance{Group: stored.groups[uid], Allowance: old}
		v := u.s.Stance(a.Group).Verdict
		a.OnStandby = old.OnStandby && v.Actions.DestroyBeforeCreate != contract.Run && !v.ParkOrderedAt.After(stored.created)
		if m, exists := members[uid]; exists && m.synced {
			a.Workload, a.OnStandby = m.Key, a.OnStandby && m.Running()
			a.Unguarded = old.Unguarded && (r.lack != nil || u.s.lacksGuards(m))
		}
		if a.Allowance == (workload.Allowance{}) {
			changes[string(uid)] = nil
		} else if a.Allowance != old {
			changes[string(uid)] = new(a.encode())
		}
	}
	if len(changes) > 0 {
		r.do(func(ctx context.Context) error {
			_, err := u.s.typed.CoreV1().ConfigMaps(u.s.cfg.Namespace).Patch(ctx, allowancesName, types.MergePatchType,
				fmt.Appendf(nil, `{"data":%s}`, encode(changes)), metav1.PatchOptions{FieldManager: workload.ManagerSweep})
			return err
		})
	}
}
