package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/workload"
)

// maxControllers is how many controllers of pods are remembered to be in no group.
const maxControllers = 1024

// WorkloadOf returns the member that a new pod belongs to, or nil.
func (s *Sweeper) WorkloadOf(ctx context.Context, pod *corev1.Pod) (*workload.Object, error) {
	var controller types.UID
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		controller = owner.UID
	}
	o := s.inventory.trace(pod.Namespace, workload.OwnerOf(pod), pod.Labels)
	// A pod can come within moments of its owners, so those that the cache lacks are read, once for each controller.
	if _, unmanaged := s.unmanaged.Get(controller); o == nil && !unmanaged || o != nil && o.Owned() && isChild(o.Kind) {
		live, err := s.readOwners(ctx, workload.OwnerOf(pod), pod.Labels)
		if err != nil {
			return nil, err
		}
		if o = cmp.Or(live, o); o == nil {
			s.unmanaged.Add(controller, nil)
		}
	}
	switch group, wasMember := s.memberPods.Get(podIdentity{controller, cmp.Or(pod.GenerateName, pod.Name)}); {
	case o != nil:
	case pod.Labels[workload.LabelGroup] != "":
		o = workload.ReadPod(pod)
	case wasMember:
		// Baton never sees the write that takes the label out of an operator's resource, so it cannot refuse that.
		successor := pod.DeepCopy()
		name, _ := group.(string)
		metav1.SetMetaDataLabel(&successor.ObjectMeta, workload.LabelMember, name)
		if o = workload.ReadPod(successor); o.Settings.Leave {
			s.memberPods.Remove(podIdentity{controller, cmp.Or(pod.GenerateName, pod.Name)})
			o = nil
		}
	}
	return o, nil
}

// podIdentity is shared by a pod and those that its controller makes in its place.
type podIdentity struct {
	controller types.UID
	stem       string
}

// readOwners returns the highest member among a pod's owners, or nil, and asks the API server for any that is not cached.
func (s *Sweeper) readOwners(ctx context.Context, ref workload.Ref, labels map[string]string) (top *workload.Object, _ error) {
	kinds := s.catalog.kinds(false)
	for range maxOwners {
		if o := s.inventory.trace(ref.Namespace, ref, labels); o != nil {
			top, ref, labels = o, o.Owner, nil
			continue
		}
		i := slices.IndexFunc(kinds, func(k *workload.Kind) bool { return k.Group == ref.Group && k.Kind == ref.Kind })
		if i < 0 {
			break
		}
		o, err := s.skimmer(kinds[i]).get(ctx, ref)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", ref, err)
		}
		if ref = o.Owner; o.Source != workload.NoLabel {
			top = o
		}
	}
	return top, nil
}

// Presence says what a member's pods last did here.
func (s *Sweeper) Presence(o *workload.Object) workload.Presence {
	return s.presence(s.inventory.cached(o))
}

func (s *Sweeper) presence(m member) workload.Presence {
	remembered, _ := s.presences.Get(m.Key)
	presence, _ := remembered.(workload.Presence)
	switch {
	case presence == workload.HeldHere || len(m.pods) == 0 && len(m.gated) > 0 && presence != workload.RunsHere:
		return workload.HeldHere
	case len(m.pods) > 0:
		return workload.RunsHere
	}
	return presence
}

// cached returns a member with the pods that the cache has of it.
func (v *inventory) cached(o *workload.Object) member {
	v.mu.RLock()
	defer v.mu.RUnlock()
	m := member{entry: entry{Object: o}, root: o.Ref}
	if e := v.workloads[o.Ref]; e != nil {
		m = v.member(e, true)
		m.Object = o
	} else if sp := v.spaces[o.Ref.Namespace]; sp != nil {
		sp.fill(&m)
		setPods(&m, slices.DeleteFunc(m.allPods(), func(p *pod) bool { return p.group() == "" }))
	}
	return m
}

// trace returns the cached workload that answers for a pod with the given owner and labels, or nil.
func (v *inventory) trace(namespace string, owner workload.Ref, labels map[string]string) *workload.Object {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if sp := v.spaces[namespace]; sp != nil {
		if e := v.answerer(sp, owner, labels); e != nil {
			return e.Object
		}
	}
	return nil
}

func (e entry) runKind() string {
	if e.Kind.Schedule == nil {
		return ""
	}
	return e.Kind.Schedule.RunKind
}

// findsPodsByName says that e's pods show whose they are only by a label's value, or by their owner's name.
func (e entry) findsPodsByName() bool { return e.Kind.PodLabel != "" || e.runKind() != "" }

// claims says that a pod is e's though e does not own it: its labels name e, or one of its owners is e's target or run.
func (e entry) claims(labels map[string]string, owners ...workload.Ref) bool {
	if label := e.Kind.PodLabel; label != "" && labels[label] == e.Ref.Name {
		return true
	}
	return slices.ContainsFunc(owners, func(owner workload.Ref) bool {
		number, named := strings.CutPrefix(owner.Name, e.Ref.Name+"-")
		isRun := named && owner.Kind == e.runKind() && owner.Group == e.Ref.Group && strings.Trim(number, "0123456789") == ""
		return isRun || e.Target != (workload.Ref{}) && owner == e.Target
	})
}

// podOwners returns how the controllers of a workload's pods are named: as
// namespace/Kind/name, or as namespace/Kind/prefix- for those that it makes.
func podOwners(m member) (keys []string) {
	for i, owner := range append([]workload.Ref{m.root}, m.dependents...) {
		key := func(kind, suffix string) string { return owner.Namespace + "/" + kind + "/" + owner.Name + suffix }
		switch {
		case i == 0 && m.Kind.Declared:
			keys = append(keys, key(owner.Kind, ""), key("ReplicaSet", "-"), key("Job", "-"))
		case i == 0 && m.Kind.StartsJobs, owner.Kind == "CronJob":
			keys = append(keys, key(cmp.Or(m.runKind(), "Job"), "-"))
		case owner.Kind == "Deployment" || owner.Kind == "Rollout":
			keys = append(keys, key("ReplicaSet", "-"))
		default:
			keys = append(keys, key(owner.Kind, ""))
		}
	}
	return keys
}
