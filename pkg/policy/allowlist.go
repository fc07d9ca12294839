package policy

import (
	"slices"
	"strings"
	"sync"
	_ "time/tzdata" // The image has no zone files, and policies name time zones.

	"github.com/open-policy-agent/opa/v1/ast"
)

// operators are the builtins behind Rego's own syntax.
const operators = `
	assign eq equal neq lt lte gt gte plus minus mul div rem and or
	internal.member_2 internal.member_3 internal.template_string`

// functions are the builtins that a policy may call by name. Each depends on its
// arguments alone.
const functions = `
	abs ceil floor round to_number numbers.range
	count sum max min sort
	array.concat array.flatten array.reverse array.slice intersection union
	object.filter object.get object.keys object.remove object.subset object.union
	concat contains endswith format_int indexof lower replace split sprintf startswith substring upper
	trim trim_left trim_prefix trim_right trim_space trim_suffix
	regex.match json.is_valid json.unmarshal semver.compare semver.is_valid units.parse units.parse_bytes
	is_array is_boolean is_null is_number is_object is_set is_string type_name
	time.add_date time.clock time.date time.diff time.format time.parse_duration_ns time.parse_rfc3339_ns time.weekday`

var capabilities = sync.OnceValue(func() *ast.Capabilities {
	allowed := strings.Fields(operators + functions)
	c := ast.CapabilitiesForThisVersion()
	c.AllowNet = []string{}
	c.Builtins = slices.DeleteFunc(slices.Clone(c.Builtins), func(b *ast.Builtin) bool { return !slices.Contains(allowed, b.Name) })
	return c
})
