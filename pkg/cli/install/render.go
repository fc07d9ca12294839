package install

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/certs"
	"github.com/baton-k8s/baton/manifests"
)

// Namespace is where Baton runs.
const Namespace = "baton-system"

// imageForm has a name, a tag and a digest.
var imageForm = regexp.MustCompile(`^((?:[a-zA-Z0-9][a-zA-Z0-9.:-]*/)?[a-z0-9]+(?:[._/-]+[a-z0-9]+)*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$`)

// kustomize keeps its schemas in package variables.
var kustomizing sync.Mutex

// Manifests are the objects of one installation.
type Manifests struct {
	shared                 []*kyaml.RNode
	mesh, issuer, identity *kyaml.RNode
}

// Build makes them from the embedded manifests/base and certs.
func Build(image string) (*Manifests, error) {
	parts := imageForm.FindStringSubmatch(image)
	if parts == nil || parts[2]+parts[3] == "" {
		return nil, fmt.Errorf("the image %q needs the form registry.example.com/baton:TAG, or a digest in place of the tag", image)
	}
	built, err := kustomize(types.Image{Name: "baton", NewName: parts[1], NewTag: parts[2], Digest: parts[3]})
	if err != nil {
		return nil, err
	}
	m := &Manifests{}
	for _, object := range built.ToRNodeSlice() {
		switch object.GetKind() + "/" + object.GetName() {
		case "Service/baton-mesh":
			m.mesh = object
		case "Issuer/" + caSecret:
			m.issuer = object
		case "Certificate/baton-identity":
			m.identity = object
		default:
			m.shared = append(m.shared, object)
		}
	}
	return m, nil
}

func kustomize(image types.Image) (resmap.ResMap, error) {
	kustomizing.Lock()
	defer kustomizing.Unlock()
	disk := filesys.MakeFsInMemory()
	overlay, err := yaml.Marshal(types.Kustomization{Resources: []string{"manifests/base", "certs"}, Images: []types.Image{image}})
	err = errors.Join(err, disk.WriteFile("/kustomization.yaml", overlay), copyTo(disk, "/manifests", manifests.Files), copyTo(disk, "/certs", certs.Files))
	if err != nil {
		return nil, err
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy // as kubectl: the namespace first, and webhooks last
	return krusty.MakeKustomizer(options).Run(disk, "/")
}

func copyTo(disk filesys.FileSystem, dir string, files fs.FS) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		return disk.WriteFile(path.Join(dir, name), data)
	})
}

// Shared returns the objects that are the same in every cluster.
func (m *Manifests) Shared() (string, error) { return kio.StringAll(m.shared) }

// ClusterScoped names the objects that deleting the namespace would leave.
func (m *Manifests) ClusterScoped() []*metav1.PartialObjectMetadata {
	var objects []*metav1.PartialObjectMetadata
	for _, o := range m.shared {
		if o.GetNamespace() == "" && o.GetKind() != "Namespace" {
			objects = append(objects, &metav1.PartialObjectMetadata{
				TypeMeta: metav1.TypeMeta{APIVersion: o.GetApiVersion(), Kind: o.GetKind()}, ObjectMeta: metav1.ObjectMeta{Name: o.GetName()},
			})
		}
	}
	return objects
}

// member returns the objects that differ between clusters.
func (m *Manifests) member(v values) (string, error) {
	mesh, identity := m.mesh.Copy(), m.identity.Copy()
	err := errors.Join(
		set(mesh, v.Service.Type, "spec", "type"),
		set(mesh, v.Service.Port, "spec", "ports", "[name=mesh]", "port"),
		set(identity, []string{v.Member}, "spec", "dnsNames"))
	if v.Service.NodePort != 0 {
		err = errors.Join(err, set(mesh, v.Service.NodePort, "spec", "ports", "[name=mesh]", "nodePort"))
	}
	if len(v.Service.Annotations) > 0 {
		err = errors.Join(err, set(mesh, v.Service.Annotations, "metadata", "annotations"))
	}
	objects := []*kyaml.RNode{mesh, m.issuer, identity}
	if v.Issuer != nil {
		err = errors.Join(err, set(identity, v.Issuer, "spec", "issuerRef"))
		objects = []*kyaml.RNode{mesh, identity}
	}
	if err != nil {
		return "", err
	}
	return kio.StringAll(objects)
}

// set gives a field the value that marshalling makes, so that text stays text.
func set[T any](object *kyaml.RNode, value T, at ...string) error {
	node, err := toNode(value)
	if err != nil {
		return err
	}
	return object.PipeE(kyaml.Lookup(at[:len(at)-1]...), kyaml.FieldSetter{Name: at[len(at)-1], Value: node, OverrideStyle: true})
}

func toNode[T any](value T) (*kyaml.RNode, error) {
	text, err := yaml.Marshal(value)
	if err != nil {
		return nil, err
	}
	return kyaml.Parse(string(text))
}
