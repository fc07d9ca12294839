package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/tools"
)

// kustomizing serialises builds, as kustomize keeps its schemas in package variables.
var kustomizing sync.Mutex

// Kustomize builds a directory, which is absolute or relative to the checkout, and
// returns the objects of the given kinds, or all of them if none is given.
func Kustomize(dir string, kinds ...string) ([]*unstructured.Unstructured, error) {
	if !filepath.IsAbs(dir) {
		root, err := tools.Root()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(root, dir)
	}
	kustomizing.Lock()
	defer kustomizing.Unlock()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy // as kubectl: namespaces first, webhooks last
	built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	text, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	objects, err := Decode(text)
	return slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, o.GetKind())
	}), err
}

// Decode reads a stream of YAML documents.
func Decode(text []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply is an unforced, strict server-side apply by the field manager "test".
func (p *ControlPlane) Apply(ctx context.Context, objects ...*unstructured.Unstructured) error {
	for _, o := range objects {
		body, err := o.MarshalJSON()
		if err != nil {
			return err
		}
		err = p.Client.Patch(ctx, o.DeepCopy(), client.RawPatch(types.ApplyPatchType, body), client.FieldOwner("test"), client.FieldValidation("Strict"))
		if err != nil {
			return fmt.Errorf("applying %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}

// ApplyYAML applies a stream of YAML documents.
func (p *ControlPlane) ApplyYAML(ctx context.Context, text string) error {
	objects, err := Decode([]byte(text))
	if err != nil {
		return err
	}
	return p.Apply(ctx, objects...)
}

func (p *ControlPlane) install(ctx context.Context) error {
	kinds := []string{"CustomResourceDefinition"}
	if p.options.RBAC {
		kinds = append(kinds, "Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding",
			"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
	}
	objects, err := Kustomize(filepath.Join(p.options.Checkout, "manifests", "base"), kinds...)
	if err != nil {
		return err
	}
	if err := p.Apply(ctx, objects...); err != nil {
		return err
	}
	err = host.Wait(ctx, "the CRDs to be served", func(ctx context.Context) error {
		return errors.Join(
			p.Client.List(ctx, &v1alpha1.FleetList{}), p.Client.List(ctx, &v1alpha1.FailoverGroupList{}),
			p.Client.List(ctx, &v1alpha1.FailoverPolicyList{}), p.Client.List(ctx, &v1alpha1.FailoverOrderList{}))
	})
	if err != nil || !p.options.RBAC {
		return err
	}
	return p.writeBatonCredentials(ctx)
}
