package health

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// maxObjects is the most objects that a selector may match.
const maxObjects = 100

func (m *Monitor) probeResource(ctx context.Context, spec *v1alpha1.ResourceCheck) sample {
	version, err := schema.ParseGroupVersion(spec.APIVersion)
	if err != nil {
		return newSample(Unknown, "bad apiVersion: %v", err)
	}
	root := "/apis/" + version.String()
	if version.Group == "" {
		root = "/api/" + version.Version
	}
	var served metav1.APIResourceList
	if err := readJSON(ctx, m.core.RESTClient().Get().AbsPath(root), &served); err != nil && !apierrors.IsNotFound(err) {
		return newSample(Unknown, "cannot look up %s: %s", spec.APIVersion, rootCause(err))
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool {
		return strings.EqualFold(r.Kind, spec.Kind) && !strings.Contains(r.Name, "/")
	})
	if i < 0 {
		return newSample(Unknown, "this cluster has no kind %s in %s", spec.Kind, spec.APIVersion)
	}
	resource := served.APIResources[i]
	switch {
	case served.GroupVersion == "v1" && resource.Name == "secrets":
		return newSample(Unknown, "a check never reads Secrets")
	case resource.Namespaced && spec.Name != "" && spec.Namespace == "":
		return newSample(Unknown, "%s is namespaced, so the check needs a namespace", resource.Kind)
	}

	request := m.core.RESTClient().Get().AbsPath(root).Resource(resource.Name).
		NamespaceIfScoped(m.expand(spec.Namespace), resource.Namespaced && spec.Namespace != "")
	if spec.Name != "" {
		var object unstructured.Unstructured
		err := readJSON(ctx, request.Name(m.expand(spec.Name)), &object)
		if apierrors.IsNotFound(err) {
			return newSample(Unknown, "%s %s does not exist", resource.Kind, m.expand(spec.Name))
		} else if err != nil {
			return cannotRead(err, "get", version.Group, resource.Name)
		}
		return objectsSample([]unstructured.Unstructured{object})
	}

	selector, err := m.selector(spec.Selector)
	if err != nil {
		return newSample(Unknown, "%v", err)
	}
	var list unstructured.UnstructuredList
	switch err := readJSON(ctx, request.Param("labelSelector", selector).Param("limit", strconv.Itoa(maxObjects+1)), &list); {
	case err != nil:
		return cannotRead(err, "list", version.Group, resource.Name)
	case len(list.Items) == 0:
		return newSample(Unknown, "no %s matches the selector", resource.Kind)
	case len(list.Items) > maxObjects:
		return newSample(Unknown, "the selector matches more than %d objects", maxObjects)
	}
	return objectsSample(list.Items)
}

func objectsSample(objects []unstructured.Unstructured) sample {
	m := measurement{value: new(float64(len(objects)))}
	for _, object := range objects {
		object.SetManagedFields(nil)
		text, err := object.MarshalJSON()
		if err != nil {
			return newSample(Unknown, "%v", err)
		}
		m.objects = append(m.objects, text)
	}
	return newSample(Pass, "found").with(m)
}

func readJSON[T any](ctx context.Context, request *rest.Request, into *T) error {
	stream, err := request.SetHeader("Accept", "application/json").MaxRetries(0).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	text, err := io.ReadAll(http.MaxBytesReader(nil, stream, maxResponse))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
