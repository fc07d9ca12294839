package install

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
)

const emptyFleet = `# Every cluster and witness gets this file. You may edit it: kubectl baton keeps your changes.
apiVersion: baton.dev/v1alpha1
kind: Fleet
metadata:
  name: fleet
spec:
  members: []
`

// fleetFile is fleet.yaml. It is edited in place, so that comments and other objects survive.
type fleetFile struct {
	*v1alpha1.Fleet
	text []byte
	// saved are the members as they stand in text.
	saved []v1alpha1.Member
}

func readFleet(path string) (fleetFile, error) {
	f, err := fleet.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fleetFile{Fleet: &v1alpha1.Fleet{}, text: []byte(emptyFleet)}, nil
	} else if err != nil {
		return fleetFile{}, err
	}
	text, err := os.ReadFile(path)
	return fleetFile{f, text, slices.Clone(f.Spec.Members)}, err
}

// marshal returns the text as it was read, unless a member has changed.
func (f fleetFile) marshal() ([]byte, error) {
	if slices.EqualFunc(f.saved, f.Spec.Members, func(a, b v1alpha1.Member) bool { return a.Address == b.Address && a.CABundle == b.CABundle }) {
		return f.text, nil
	}
	var documents []*kyaml.RNode
	for decoder := kyaml.NewDecoder(bytes.NewReader(f.text)); ; {
		var node kyaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			text, err := kio.StringAll(documents)
			return []byte(text), err
		} else if err != nil {
			return nil, err
		}
		document := kyaml.NewRNode(&node)
		if document.GetKind() == "Fleet" {
			if err := f.edit(document); err != nil {
				return nil, fmt.Errorf("editing the Fleet: %w", err)
			}
		}
		documents = append(documents, document)
	}
}

// edit writes the changed members into the Fleet's document. It relies on members being added only at the end.
func (f fleetFile) edit(document *kyaml.RNode) error {
	list, err := document.Pipe(kyaml.Lookup("spec", "members"))
	if err != nil {
		return err
	}
	entries := list.YNode()
	entries.Style = 0 // The empty list is in flow style.
	for i, m := range f.Spec.Members {
		var old v1alpha1.Member
		if i < len(f.saved) {
			old = f.saved[i]
		} else {
			entries.Content = append(entries.Content, kyaml.NewMapRNode(nil).YNode())
		}
		entry := kyaml.NewRNode(entries.Content[i])
		err = errors.Join(err,
			setIfChanged(entry, old.Name, m.Name, "name"),
			setIfChanged(entry, old.Witness, m.Witness, "witness"),
			setIfChanged(entry, old.Address, m.Address, "address"),
			setIfChanged(entry, old.CABundle, m.CABundle, "caBundle"))
	}
	return err
}
