package policy_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/policies"
)

type schema struct {
	Type                 string
	Description          string
	Required             []string
	Properties           map[string]schema
	Items                *schema
	AdditionalProperties json.RawMessage
}

func TestTheSchemasMatchTheGoTypes(t *testing.T) {
	for text, goType := range map[string]reflect.Type{
		policies.HealthSchema:    reflect.TypeFor[policy.HealthInput](),
		policies.PlacementSchema: reflect.TypeFor[placement.Input](),
	} {
		compareSchema(t, goType.String(), decodeSchema(t, []byte(text)), goType)
	}
}

func decodeSchema(t *testing.T, text []byte) (s schema) {
	t.Helper()
	if err := json.Unmarshal(text, &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func compareSchema(t *testing.T, path string, s schema, goType reflect.Type) {
	t.Helper()
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	want := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
		reflect.Float64: "number", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[goType.Kind()]
	if goType == reflect.TypeFor[json.RawMessage]() {
		want = ""
	}
	switch {
	case s.Type != want:
		t.Errorf("%s: the schema has type %q, want %q", path, s.Type, want)
	case want == "array":
		compareSchema(t, path+"[]", *s.Items, goType.Elem())
	case goType.Kind() == reflect.Map:
		compareSchema(t, path+"[]", decodeSchema(t, s.AdditionalProperties), goType.Elem())
	case goType.Kind() == reflect.Struct:
		var required []string
		for field := range goType.Fields() {
			name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
			if option == "" {
				required = append(required, name)
			}
			if s.Properties[name].Description == "" {
				t.Errorf("%s.%s is not described", path, name)
			}
			compareSchema(t, path+"."+name, s.Properties[name], field.Type)
		}
		slices.Sort(required)
		slices.Sort(s.Required)
		if diff := cmp.Diff(required, s.Required); diff != "" || len(s.Properties) != goType.NumField() {
			t.Errorf("%s has other fields in the schema: %s", path, diff)
		}
	}
}
