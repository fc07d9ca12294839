package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/pkg/textfile"
)

// readText reads a file, or standard input for "-", as UTF-8 or as its BOM says.
func readText(cmd *cobra.Command, name string) ([]byte, error) {
	if name == "-" {
		return textfile.Read(name, cmd.InOrStdin())
	}
	return textfile.ReadFile(name)
}

// document is one object of a YAML or JSON file.
type document struct {
	kind string
	json json.RawMessage
}

// readDocuments returns a file's objects, with the items in place of a List.
func readDocuments(cmd *cobra.Command, name string) ([]document, error) {
	text, err := readText(cmd, name)
	if err != nil {
		return nil, err
	}
	var documents []document
	for stream := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		part, err := stream.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil && !json.Valid(part) {
			part, err = yaml.YAMLToJSONStrict(part)
		}
		if err == nil {
			documents, err = appendDocument(documents, part)
		}
		if err != nil {
			return nil, textfile.YAMLError(name, text, err)
		}
	}
}

func appendDocument(documents []document, text json.RawMessage) ([]document, error) {
	var head *struct {
		Kind  string
		Items []json.RawMessage
	}
	err := json.Unmarshal(text, &head)
	switch {
	case err != nil:
		return nil, errors.New("it does not hold a YAML or JSON object; a file of Rego needs a name that ends in .rego")
	case head == nil:
		return documents, nil
	case !strings.HasSuffix(head.Kind, "List"):
		return append(documents, document{head.Kind, text}), nil
	}
	for _, item := range head.Items {
		if documents, err = appendDocument(documents, item); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func isRego(name string) bool { return strings.EqualFold(filepath.Ext(name), ".rego") }

// readRego returns a .rego file, or the Rego of each FailoverPolicy in any other.
func readRego(cmd *cobra.Command, name string) ([]policy.File, error) {
	if isRego(name) {
		text, err := readText(cmd, name)
		return []policy.File{{Name: name, Source: string(text)}}, err
	}
	documents, err := readDocuments(cmd, name)
	if err != nil {
		return nil, err
	}
	var files []policy.File
	for _, d := range documents {
		if !strings.EqualFold(d.kind, "FailoverPolicy") {
			continue
		}
		// If a misspelt kind were skipped, the tests beside it would run against the built-in policy.
		if d.kind != "FailoverPolicy" {
			return nil, fmt.Errorf("%s: the kind %s must be spelt FailoverPolicy", name, d.kind)
		}
		var object v1alpha1.FailoverPolicy
		if err := yaml.UnmarshalStrict(d.json, &object); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files = append(files, policy.File{Name: fmt.Sprintf("%s (spec.rego of %s)", name, object.Name), Source: object.Spec.Rego})
	}
	return files, nil
}
