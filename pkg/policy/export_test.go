package policy

import "strings"

// Functions returns the builtins that a policy may call by name.
func Functions() []string { return strings.Fields(functions) }
