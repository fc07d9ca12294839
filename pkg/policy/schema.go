package policy

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// anyKey stands for every key of a map that a policy does not name.
const anyKey = "*"

// inputSchema prepares a schema for OPA's type checker. The checker ignores additionalProperties, and so
// would accept a typo such as input.checks.db.valeu. Each map is therefore given, as properties, every key
// that the rules use in a reference.
func inputSchema(text string, rules []*ast.Rule) *ast.SchemaSet {
	var schema map[string]any
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		panic(err)
	}
	keys := map[string]bool{anyKey: true}
	for _, term := range slices.Concat(refsIn(rules...)...) {
		if key, ok := term.Value.(ast.String); ok {
			keys[string(key)] = true
		}
	}
	expandMaps(schema, keys)
	set := ast.NewSchemaSet()
	set.Put(ast.SchemaRootRef, schema)
	return set
}

func expandMaps(schema map[string]any, keys map[string]bool) {
	for _, child := range schema {
		if child, ok := child.(map[string]any); ok {
			expandMaps(child, keys)
		}
	}
	if element, ok := schema["additionalProperties"].(map[string]any); ok {
		properties := map[string]any{}
		for key := range keys {
			properties[key] = element
		}
		schema["properties"] = properties
	}
}

// fieldNames lists an object's fields, and nothing for a map.
func fieldNames(fields []ast.Value) string {
	var names []string
	for _, field := range fields {
		if name, ok := field.(ast.String); ok {
			names = append(names, string(name))
		}
	}
	if slices.Contains(names, anyKey) {
		return ""
	}
	return strings.Join(names, ", ")
}
