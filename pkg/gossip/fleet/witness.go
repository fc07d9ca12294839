package fleet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/textfile"
)

const witnessVersion = 1

// Witness is a witness's config file. Relative paths start from the file's folder.
type Witness struct {
	Version int `json:"version"`
	// Listen is the mesh's address. Default: ":7946".
	Listen      string `json:"listen"`
	IdentityDir string `json:"identityDir"`
	StateFile   string `json:"stateFile"`
	// FleetFile holds the same Fleet that the clusters get.
	FleetFile string `json:"fleetFile"`
	// MetricsListen serves /metrics, /readyz and /livez. Default: off.
	MetricsListen string `json:"metricsListen"`
	MeshProxy     string `json:"meshProxy"`
}

// ReadWitness reads a witness's config file.
func ReadWitness(path string) (Witness, error) {
	w := Witness{Listen: ":7946"}
	text, err := textfile.ReadFile(path)
	if err != nil {
		return w, err
	}
	if err := yaml.UnmarshalStrict(text, &w); err != nil {
		return w, textfile.YAMLError(path, text, err)
	}
	if w.Version != witnessVersion {
		return w, fmt.Errorf("%s: it must say \"version: %d\", the format that this release reads", path, witnessVersion)
	}
	for _, field := range []struct {
		name string
		path *string
	}{{"identityDir", &w.IdentityDir}, {"stateFile", &w.StateFile}, {"fleetFile", &w.FleetFile}} {
		if *field.path = strings.TrimSpace(*field.path); *field.path == "" {
			return w, fmt.Errorf("%s: %s is missing", path, field.name)
		}
		if !filepath.IsAbs(*field.path) {
			*field.path = filepath.Join(filepath.Dir(path), *field.path)
		}
	}
	return w, nil
}

// ReadFile reads the one Fleet in a manifest, which may hold other objects too.
func ReadFile(path string) (*v1alpha1.Fleet, error) {
	text, err := textfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var fleets []*v1alpha1.Fleet
	for documents := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var kind metav1.TypeMeta
		if err == nil {
			err = yaml.Unmarshal(document, &kind)
		}
		if err == nil && kind.Kind == "Fleet" {
			fleets = append(fleets, &v1alpha1.Fleet{})
			err = yaml.UnmarshalStrict(document, fleets[len(fleets)-1])
		}
		if err != nil {
			return nil, textfile.YAMLError(path, text, err)
		}
	}
	if len(fleets) != 1 {
		return nil, fmt.Errorf("%s: it must hold one object of kind Fleet, and holds %d", path, len(fleets))
	}
	f := fleets[0]
	if f.Name == "" {
		return nil, fmt.Errorf("%s: the Fleet's metadata.name is missing", path)
	}
	for _, name := range f.Spec.Voters {
		if Member(f, string(name)) == nil {
			return nil, fmt.Errorf("%s: spec.voters names %s, which is not in spec.members", path, name)
		}
	}
	if voters := len(Voters(f)); voters == 0 || voters > v1alpha1.MaxVoters {
		return nil, fmt.Errorf("%s: the Fleet must have from 1 to %d voters, and has %d", path, v1alpha1.MaxVoters, voters)
	}
	return f, nil
}
