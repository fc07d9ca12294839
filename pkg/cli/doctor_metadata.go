package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/workload"
)

const metadataPageSize = 500

// object is the metadata of an object of any kind.
type object struct {
	kind schema.GroupKind
	*metav1.ObjectMeta
}

func (o object) String() string {
	if o.Namespace == "" {
		return o.kind.Kind + "/" + o.Name
	}
	return o.kind.Kind + "/" + o.Namespace + "/" + o.Name
}

type servedKind struct {
	schema.GroupVersionResource
	namespaced bool
}

type listKey struct {
	kind                      schema.GroupKind
	namespace, labels, fields string
}

type listResult struct {
	// objects are sorted by name.
	objects []object
	ok      bool
}

// metadataReader lists objects of any kind with the user's credentials, and remembers what it could not read.
type metadataReader struct {
	api metadata.Interface
	// kinds has the kinds that the cluster can list.
	kinds map[schema.GroupKind]servedKind

	mu    sync.Mutex // guards lists and failures
	lists map[listKey]listResult
	// failures is keyed by the name of a resource, or of an API group for which discovery failed.
	failures map[string]error
}

func newMetadataReader(c cluster) (*metadataReader, error) {
	config, err := c.config(requestTimeout)
	if err != nil {
		return nil, err
	}
	r := &metadataReader{kinds: map[schema.GroupKind]servedKind{}, lists: map[listKey]listResult{}, failures: map[string]error{}}
	if r.api, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := discoverer.ServerPreferredResources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	for version, err := range failed {
		if !slices.Contains(workload.PodlessGroups, version.Group) {
			r.failures[version.Group] = err
		}
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, lists) {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // The discovery client has parsed it before.
		for _, resource := range list.APIResources {
			r.kinds[version.WithKind(resource.Kind).GroupKind()] = servedKind{version.WithResource(resource.Name), resource.Namespaced}
		}
	}
	return r, nil
}

// list returns the objects of a kind in a namespace, or in all if that is empty. It returns false if it could not read them.
// A kind that the cluster does not serve has no objects. The caller must not change the result.
func (r *metadataReader) list(ctx context.Context, kind schema.GroupKind, namespace string, options metav1.ListOptions) ([]object, bool) {
	served, ok := r.kinds[kind]
	if !served.namespaced {
		namespace = ""
	}
	key := listKey{kind, namespace, options.LabelSelector, options.FieldSelector}
	r.mu.Lock()
	result, cached := r.lists[key]
	_, undiscovered := r.failures[kind.Group]
	r.mu.Unlock()
	switch {
	case !ok:
		return nil, !undiscovered
	case cached:
		return result.objects, result.ok
	}
	objects, err := r.listPages(ctx, kind, namespace, options)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lists[key] = (listResult{objects, err == nil}); err != nil {
		r.failures[served.GroupResource().String()] = err
	}
	return objects, err == nil
}

func (r *metadataReader) listPages(ctx context.Context, kind schema.GroupKind, namespace string, options metav1.ListOptions) (objects []object, err error) {
	for options.Limit = metadataPageSize; ; {
		page, err := r.api.Resource(r.kinds[kind].GroupVersionResource).Namespace(namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			page.Items[i].ManagedFields = nil
			objects = append(objects, object{kind, &page.Items[i].ObjectMeta})
		}
		if options.Continue = page.Continue; page.Continue == "" {
			slices.SortFunc(objects, func(a, b object) int { return cmp.Compare(a.Name, b.Name) })
			return objects, nil
		}
	}
}

// owners returns an object's owners, their owners and so on. It returns false if it could not read them all.
func (r *metadataReader) owners(ctx context.Context, o object) (owners []object, complete bool) {
	found, complete := []object{o}, true
	for next := 0; next < len(found); next++ {
		for _, ref := range found[next].OwnerReferences {
			candidates, ok := r.list(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), o.Namespace, metav1.ListOptions{})
			complete = complete && ok
			i, exists := slices.BinarySearchFunc(candidates, ref.Name, func(c object, name string) int { return cmp.Compare(c.Name, name) })
			if exists && candidates[i].UID == ref.UID && !slices.ContainsFunc(found, func(seen object) bool { return seen.UID == ref.UID }) {
				found = append(found, candidates[i])
			}
		}
	}
	return found[1:], complete
}

// readError names what could not be read, with the first cause, or is nil. No list may be under way.
func (r *metadataReader) readError() error {
	names := slices.Sorted(maps.Keys(r.failures))
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("cannot list %s: %w", handover.ListFew(names), r.failures[names[0]])
}
