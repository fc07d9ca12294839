package install

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/certs"
	"github.com/baton-k8s/baton/manifests"
	"github.com/baton-k8s/baton/monitoring"
)

// Namespace is where Baton runs.
const Namespace = "baton-system"

// imageForm captures an image's name, tag and digest.
var imageForm = regexp.MustCompile(`^((?:[a-zA-Z0-9][a-zA-Z0-9.:-]*/)?[a-z0-9]+(?:[._/-]+[a-z0-9]+)*)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$`)

// kustomizeMu serializes builds, because kustomize keeps its schemas in package variables.
var kustomizeMu sync.Mutex

// Manifests are the objects of one installation.
type Manifests struct {
	shared                 []*kyaml.RNode
	mesh, issuer, identity *kyaml.RNode
}

// Build renders the embedded manifests/base and certs with an image.
func Build(image string) (*Manifests, error) {
	parts := imageForm.FindStringSubmatch(image)
	if parts == nil || parts[2]+parts[3] == "" {
		return nil, fmt.Errorf("the image %q needs the form registry.example.com/baton:TAG, or a digest in place of the tag", image)
	}
	objects, err := kustomize(types.Kustomization{
		Resources: []string{"manifests/base", "certs"},
		Images:    []types.Image{{Name: "baton", NewName: parts[1], NewTag: parts[2], Digest: parts[3]}},
	})
	if err != nil {
		return nil, err
	}
	m := &Manifests{}
	for _, object := range objects {
		switch object.GetKind() + "/" + object.GetName() {
		case "Service/baton-mesh":
			m.mesh = object
		case "Issuer/" + CASecret:
			m.issuer = object
		case "Certificate/baton-identity":
			m.identity = object
		default:
			m.shared = append(m.shared, object)
		}
	}
	return m, nil
}

// kustomize builds an overlay whose resources are the embedded folders manifests, certs and monitoring.
func kustomize(overlay types.Kustomization) ([]*kyaml.RNode, error) {
	kustomizeMu.Lock()
	defer kustomizeMu.Unlock()
	disk := filesys.MakeFsInMemory()
	text, err := yaml.Marshal(overlay)
	err = errors.Join(err, disk.WriteFile("/kustomization.yaml", text),
		copyFiles(manifests.Files, "base", "/manifests", disk.WriteFile),
		copyFiles(certs.Files, ".", "/certs", disk.WriteFile),
		copyFiles(monitoring.Files, ".", "/monitoring", disk.WriteFile))
	if err != nil {
		return nil, err
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy // This is kubectl's order: the namespace first, and webhooks last.
	built, err := krusty.MakeKustomizer(options).Run(disk, "/")
	if err != nil {
		return nil, err
	}
	return built.ToRNodeSlice(), nil
}

// copyFiles calls write for each file under root, with prefix joined to the file's path.
func copyFiles(files embed.FS, root, prefix string, write func(name string, data []byte) error) error {
	return fs.WalkDir(files, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return write(path.Join(prefix, name), embedded(files, name))
	})
}

// embedded returns a file that is compiled in. It panics if the name is wrong.
func embedded(files embed.FS, name string) []byte {
	data, err := files.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return data
}

// Shared returns the objects that are the same in every cluster.
func (m *Manifests) Shared() (string, error) { return kio.StringAll(m.shared) }

// ClusterScoped names the objects that deleting the namespace would leave.
func (m *Manifests) ClusterScoped() []*metav1.PartialObjectMetadata {
	var objects []*metav1.PartialObjectMetadata
	for _, o := range m.shared {
		if o.GetNamespace() == "" && o.GetKind() != "Namespace" {
			objects = append(objects, ObjectRef(o.GetApiVersion(), o.GetKind(), o.GetName()))
		}
	}
	return objects
}

// ObjectRef identifies a cluster-scoped object, in a form that a client can get or delete.
func ObjectRef(apiVersion, kind, name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}

// forMember returns the objects that differ between clusters.
func (m *Manifests) forMember(v chartValues) (string, error) {
	mesh, identity := m.mesh.Copy(), m.identity.Copy()
	err := errors.Join(
		set(mesh, v.Service.Type, "spec", "type"),
		set(mesh, v.Service.Port, "spec", "ports", "[name=mesh]", "port"),
		setIfChanged(mesh, 0, v.Service.NodePort, "spec", "ports", "[name=mesh]", "nodePort"),
		set(identity, []string{v.Member}, "spec", "dnsNames"))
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

// set assigns the field at a path. It marshals the value, so that a string such as "no" is quoted.
func set[T any](object *kyaml.RNode, value T, at ...string) error {
	text, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	node, err := kyaml.Parse(string(text))
	if err != nil {
		return err
	}
	return object.PipeE(kyaml.Lookup(at[:len(at)-1]...), kyaml.FieldSetter{Name: at[len(at)-1], Value: node, OverrideStyle: true})
}

// setIfChanged leaves an unchanged field alone, with its comments and style.
func setIfChanged[T comparable](object *kyaml.RNode, old, value T, at ...string) error {
	if old == value {
		return nil
	}
	return set(object, value, at...)
}
