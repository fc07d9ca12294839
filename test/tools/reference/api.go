package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensions.JSONSchemaProps

func writeAPI(out io.Writer, dir string) error {
	files, err := filepath.Glob(filepath.Join(dir, "baton.dev_*.yaml"))
	if err != nil {
		return err
	}
	crds := make([]apiextensions.CustomResourceDefinition, len(files))
	var links []string
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := yaml.UnmarshalStrict(text, &crds[i]); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		kind := crds[i].Spec.Names.Kind
		links = append(links, fmt.Sprintf("[%s](#%s)", kind, strings.ToLower(kind)))
	}
	fmt.Fprintf(out, notice, "the comments in pkg/api")
	fmt.Fprintf(out, "# API reference\n\n%s\n\n", strings.Join(links, ", "))
	fmt.Fprintln(out, "`[]` stands for each item of a list. A required field is needed only where its parent is given. The API server enforces the limits.")
	for _, crd := range crds {
		err = errors.Join(err, writeKind(out, crd.Spec))
	}
	return err
}

func writeKind(out io.Writer, crd apiextensions.CustomResourceDefinitionSpec) (err error) {
	fmt.Fprintf(out, "\n## %s\n", crd.Names.Kind)
	for _, version := range crd.Versions {
		root := *version.Schema.OpenAPIV3Schema
		names := append([]string{crd.Names.Plural}, crd.Names.ShortNames...)
		fmt.Fprintf(out, "\n%s\n\n`%s/%s`, %s-scoped. To kubectl it is `%s`.\n",
			prose(root.Description), crd.Group, version.Name, strings.ToLower(string(crd.Scope)), strings.Join(names, "` or `"))
		for _, part := range []string{"spec", "status"} {
			s, ok := root.Properties[part]
			if !ok {
				continue
			}
			fmt.Fprintf(out, "\n### %s %s\n\n%s\n", crd.Names.Kind, part, prose(s.Description))
			rules := limits(s)
			if part == "spec" {
				rules = append(limits(root), rules...)
			}
			if len(rules) > 0 {
				fmt.Fprintf(out, "\n- %s\n", strings.Join(rules, "\n- "))
			}
			writeHeader(out, "Field", "Type", "Default", "Limits", "Description")
			for _, path := range writeFields(out, "", s) {
				err = errors.Join(err, fmt.Errorf("%s's %s.%s has no description: give the field a comment in pkg/api", crd.Names.Kind, part, path))
			}
		}
	}
	return err
}

// writeFields returns the paths of the fields that have no description.
func writeFields(out io.Writer, prefix string, parent schema) (undescribed []string) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		s, path, defaultValue := parent.Properties[name], prefix+name, ""
		if s.Default != nil {
			defaultValue = value(*s.Default)
		} else if slices.Contains(parent.Required, name) {
			defaultValue = "required"
		}
		writeRow(out, code(path), typeName(s), defaultValue, strings.Join(limits(s), "; "), prose(s.Description))
		if s.Description == "" {
			undescribed = append(undescribed, path)
		}
		if s.Items != nil {
			s, path = *s.Items.Schema, path+"[]"
		}
		if standardType(s) == "" {
			undescribed = append(undescribed, writeFields(out, path+".", s)...)
		}
	}
	return undescribed
}

// standardType names those of Kubernetes' own types whose fields are not worth repeating.
func standardType(s schema) string {
	if _, ok := s.Properties["matchExpressions"]; ok {
		return "LabelSelector"
	}
	if _, ok := s.Properties["lastTransitionTime"]; ok {
		return "Condition"
	}
	return ""
}

func typeName(s schema) string {
	switch {
	case standardType(s) != "":
		return standardType(s)
	case s.Items != nil:
		return "list of " + typeName(*s.Items.Schema)
	case s.AdditionalProperties != nil:
		return "map of " + typeName(*s.AdditionalProperties.Schema)
	case s.Format != "":
		return s.Format
	case s.Type == "":
		return "any"
	}
	return s.Type
}

func limits(s schema) []string {
	var values []string
	for _, v := range s.Enum {
		values = append(values, value(v))
	}
	all := []string{
		strings.Join(values, ", "),
		bounds(s.Minimum, s.Maximum, ""),
		bounds(s.MinLength, s.MaxLength, "length "),
		bounds(s.MinItems, s.MaxItems, "items: "),
		bounds(s.MinProperties, s.MaxProperties, "keys: "),
	}
	if s.Pattern != "" {
		all = append(all, "matches "+code(s.Pattern))
	}
	if len(s.XListMapKeys) > 0 {
		all = append(all, "unique by "+code(strings.Join(s.XListMapKeys, ", ")))
	} else if s.XListType != nil && *s.XListType == "set" {
		all = append(all, "no repeats")
	}
	for _, rule := range s.XValidations {
		if rule.Message == "" {
			all = append(all, code(rule.Rule))
		}
		all = append(all, prose(rule.Message))
	}
	if s.Items != nil {
		if each := limits(*s.Items.Schema); len(each) > 0 {
			all = append(all, "each: "+strings.Join(each, ", "))
		}
	}
	return slices.DeleteFunc(all, func(limit string) bool { return limit == "" })
}

func bounds[N int64 | float64](least, most *N, of string) string {
	number := func(n *N) string { return strconv.FormatFloat(float64(*n), 'f', -1, 64) }
	switch {
	case least != nil && most != nil:
		return of + number(least) + " to " + number(most)
	case least != nil:
		return of + "at least " + number(least)
	case most != nil:
		return of + "at most " + number(most)
	}
	return ""
}

func value(v apiextensions.JSON) string { return code(strings.Trim(string(v.Raw), `"`)) }
