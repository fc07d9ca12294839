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
	text  []byte
	saved []v1alpha1.Member // as text has them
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

// edit relies on members being added only at the end.
func (f fleetFile) edit(document *kyaml.RNode) error {
	list, err := document.Pipe(kyaml.Lookup("spec", "members"))
	if err != nil {
		return err
	}
	list.YNode().Style = 0
	for i, m := range f.Spec.Members {
		if i >= len(f.saved) {
			list.YNode().Content = append(list.YNode().Content, kyaml.NewMapRNode(nil).YNode())
		}
		entry := kyaml.NewRNode(list.YNode().Content[i])
		if i >= len(f.saved) {
			err = errors.Join(err, set(entry, m.Name, "name"))
			if m.Witness {
				err = errors.Join(err, set(entry, true, "witness"))
			}
		}
		if i >= len(f.saved) || f.saved[i].Address != m.Address {
			err = errors.Join(err, set(entry, m.Address, "address"))
		}
		if i >= len(f.saved) || f.saved[i].CABundle != m.CABundle {
			err = errors.Join(err, set(entry, m.CABundle, "caBundle"))
		}
	}
	return err
}
