package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

var definitions = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// catalog watches the workloads of every kind that this cluster serves, and
// follows CRDs and FailoverKinds as they come and go.
type catalog struct {
	s       *Sweeper
	changed bell
	first   atomic.Bool // the first round is over

	mu sync.RWMutex // guards the rest, all of which are by CRD name
	// installed has each CRD's resourceVersion.
	installed map[string]string
	declared  map[string]v1alpha1.FailoverKind
	watched   map[string]*watched
	faults    map[string]string
}

type watched struct {
	kind *workload.Kind
	feed *feed
}

func newCatalog(s *Sweeper) *catalog {
	return &catalog{s: s, changed: newBell(), installed: map[string]string{}, declared: map[string]v1alpha1.FailoverKind{}, watched: map[string]*watched{}}
}

// Kind returns how to park a resource, or nil if Baton does not know.
func (s *Sweeper) Kind(resource schema.GroupResource) *workload.Kind {
	s.catalog.mu.RLock()
	defer s.catalog.mu.RUnlock()
	if w := s.catalog.watched[resource.String()]; w != nil {
		return w.kind
	}
	// A workload may be applied in the same instant as its CRD.
	if i := slices.IndexFunc(workload.Kinds, func(k *workload.Kind) bool { return k.GroupResource() == resource }); i >= 0 {
		return workload.Kinds[i]
	}
	return nil
}

func (c *catalog) run(ctx context.Context) {
	edit := func(apply func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		apply()
		c.changed.ring()
	}
	type version struct{ name, resourceVersion string }
	crds := follow(ctx, c.s, definitions.Resource, c.s.meta.Resource(definitions), sink[*metav1.PartialObjectMetadata, version]{
		strip:  func(m *metav1.PartialObjectMetadata) version { return version{m.Name, m.ResourceVersion} },
		set:    func(v version) { edit(func() { c.installed[v.name] = v.resourceVersion }) },
		remove: func(v version) { edit(func() { delete(c.installed, v.name) }) },
	})
	kinds := follow(ctx, c.s, "failoverkinds", c.s.dynamic.Resource(v1alpha1.GroupVersion.WithResource("failoverkinds")), sink[*unstructured.Unstructured, v1alpha1.FailoverKind]{
		strip: func(u *unstructured.Unstructured) (k v1alpha1.FailoverKind) {
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &k) // Its schema has vouched for it.
			return k
		},
		set:    func(k v1alpha1.FailoverKind) { edit(func() { c.declared[k.Name] = k }) },
		remove: func(k v1alpha1.FailoverKind) { edit(func() { delete(c.declared, k.Name) }) },
	})
	if !await(ctx, func() bool { return crds.synced() && kinds.synced() }) {
		return
	}
	read := map[string]*apiextensionsv1.CustomResourceDefinition{}
	for {
		delay := never
		if err := c.align(ctx, read); err != nil && ctx.Err() == nil {
			c.s.cfg.Log.Warn("cannot read a CustomResourceDefinition", "error", err)
			delay = retryDelay
		} else {
			c.first.Store(true)
		}
		if !c.changed.wait(ctx, delay) {
			return
		}
	}
}

// align starts and stops feeds. read caches the CRDs that it has needed.
func (c *catalog) align(ctx context.Context, read map[string]*apiextensionsv1.CustomResourceDefinition) error {
	c.mu.RLock()
	installed, declared, before := maps.Clone(c.installed), maps.Clone(c.declared), maps.Clone(c.watched)
	c.mu.RUnlock()

	wanted, faults := map[string]*workload.Kind{}, map[string]string{}
	for _, k := range workload.Kinds {
		wanted[k.GroupResource().String()] = k
	}
	for name, d := range declared {
		k, err := workload.Declare(name, d.Spec.Field, d.Spec.ParkedValue.Raw)
		if err != nil {
			faults[name] = err.Error()
			continue
		}
		k.PodLabel, k.ReadyCondition = d.Spec.PodLabel, d.Spec.ReadyCondition
		wanted[name] = k
	}
	maps.DeleteFunc(read, func(name string, crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.ResourceVersion != installed[name]
	})
	for name, k := range wanted {
		if !k.Custom {
			continue
		}
		if installed[name] == "" {
			delete(wanted, name)
			continue
		}
		if read[name] == nil {
			crd, err := c.readDefinition(ctx, name)
			if err != nil {
				return err
			}
			read[name] = crd
		}
		if wanted[name], faults[name] = resolve(*k, read[name]); wanted[name] == nil {
			delete(wanted, name)
		}
	}

	after := map[string]*watched{}
	for name, w := range before {
		if reflect.DeepEqual(w.kind, wanted[name]) {
			after[name] = w
			continue
		}
		w.feed.stop()
		c.s.inventory.forget(w.kind)
	}
	for name, k := range wanted {
		if after[name] == nil {
			after[name] = c.watch(ctx, k)
		}
	}
	c.mu.Lock()
	c.watched, c.faults = after, faults
	c.mu.Unlock()
	c.s.hooks.changed.ring()
	c.s.wakeAll()
	return nil
}

func (c *catalog) readDefinition(ctx context.Context, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	u, err := c.s.dynamic.Resource(definitions).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, crd)
	crd.ObjectMeta = metav1.ObjectMeta{ResourceVersion: crd.ResourceVersion}
	for i := range crd.Spec.Versions {
		crd.Spec.Versions[i].Schema = nil
	}
	return crd, err
}

// resolve completes a kind from its CRD. It returns nil, and perhaps a fault, if it cannot be watched.
func resolve(k workload.Kind, crd *apiextensionsv1.CustomResourceDefinition) (_ *workload.Kind, fault string) {
	if !slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
	}) {
		return nil, ""
	}
	if crd.Spec.Scope != apiextensionsv1.NamespaceScoped {
		return nil, "it is cluster-scoped, and Baton parks only what is in a namespace"
	}
	i := slices.IndexFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Served && (v.Name == k.Version || k.Version == "" && v.Storage)
	})
	if i < 0 {
		return nil, "it does not serve " + cmp.Or(k.Version, "its storage version")
	}
	version := crd.Spec.Versions[i]
	subresources := cmp.Or(version.Subresources, &apiextensionsv1.CustomResourceSubresources{})
	k.Version, k.Kind = version.Name, crd.Spec.Names.Kind
	k.Scale = k.Counted() && subresources.Scale != nil && subresources.Scale.SpecReplicasPath == "."+k.Field.String()
	if k.Schedule != nil && subresources.Status != nil {
		k.Schedule = new(*k.Schedule)
		k.Schedule.Subresource = "status"
	}
	return &k, ""
}

// watch follows every object of a kind, as no selector reaches the label on a pod template.
func (c *catalog) watch(ctx context.Context, k *workload.Kind) *watched {
	v := c.s.inventory
	return &watched{k, follow(ctx, c.s, k.Resource, c.s.skimmer(k), sink[*unstructured.Unstructured, *entry]{
		strip: func(u *unstructured.Unstructured) *entry { return v.read(k, u) },
		keep:  func(e *entry) bool { return e != nil },
		set:   v.set, remove: v.drop, settled: c.s.wakeAll,
	})}
}

// doubt has a kind's feed find out whether it may still read.
func (c *catalog) doubt(k *workload.Kind) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if w := c.watched[k.GroupResource().String()]; w != nil {
		w.feed.doubt()
	}
}

// fault says why a custom kind cannot be listed. Baton goes on without it, but
// proves nothing of a group that is known to have workloads of that kind.
func (w *watched) fault() string {
	cause := w.feed.fault.Load()
	switch {
	case cause == nil || !w.kind.Custom:
		return ""
	case apierrors.IsForbidden(*cause):
		return (*cause).Error() + "; Baton's ServiceAccount needs get, list, watch and patch on it"
	case unreadable(*cause):
		return (*cause).Error() + "; if its CustomResourceDefinition has a conversion webhook, see that it works"
	}
	return (*cause).Error()
}

func (c *catalog) synced() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, w := range c.watched {
		if w.fault() == "" && !w.feed.synced() {
			return false
		}
	}
	return c.first.Load() && len(c.watched) > 0
}

// kinds returns those that are watched, sorted, with or without the unreadable ones.
func (c *catalog) kinds(unreadableToo bool) []*workload.Kind {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var kinds []*workload.Kind
	for _, w := range c.watched {
		if unreadableToo || w.fault() == "" {
			kinds = append(kinds, w.kind)
		}
	}
	slices.SortFunc(kinds, func(a, b *workload.Kind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}

// problems concern every group, as any may have workloads of a kind that cannot be read.
func (c *catalog) problems() (problems []contract.Problem) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	add := func(name, fault string) {
		if fault != "" {
			problems = append(problems, contract.Problem{Reason: "KindUnusable", Message: fmt.Sprintf("%s cannot be parked or restored: %s", name, fault)})
		}
	}
	for name, fault := range c.faults {
		add(name, fault)
	}
	for name, w := range c.watched {
		add(name, w.fault())
	}
	return problems
}
