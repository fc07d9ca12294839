package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/baton-k8s/baton/policies"
)

// userFile is the file name that distinguishes the user's module from the built-in ones.
const userFile = "policy"

// An entryPoint describes one of the two things that a policy decides: health or placement.
type entryPoint struct {
	name    string
	file    string
	builtin string
	schema  string
	hooks   []string
	query   string
}

var (
	healthEntry = entryPoint{
		name: "health", file: "builtin/health.rego", builtin: policies.Health, schema: policies.HealthSchema,
		hooks: []string{"unhealthy", "unfit"},
		query: `answer = [data.builtin.unhealthy, data.builtin.unfit]`,
	}
	rankingEntry = entryPoint{
		name: "placement", file: "builtin/placement.rego", builtin: policies.Placement, schema: policies.PlacementSchema,
		hooks: []string{"stop", "manual", "excluded"},
		query: `answer = [
			data.builtin.ranking,
			{r | data.baton.stop[r]} | {r | data.baton.manual[r]} | {r | data.baton.excluded[_][r]},
			{c | data.baton.excluded[c]},
		]`,
	}
)

// compile adds a user's module to the built-in policy. Its error gives the line and the cause of each mistake.
// It may never return, so only a worker may call it with a user's source.
func compile(source string) (*compiledPolicy, error) {
	user, err := parse(userFile, source)
	if err != nil {
		return nil, err
	}
	if !user.Package.Path.Equal(userPackage) {
		return nil, fmt.Errorf("%sthe package must be baton", locationPrefix(user.Package.Location))
	}
	if err := describe(checkHookForms(user)); err != nil {
		return nil, err
	}
	compiled, err := compileAll(user)
	if err != nil {
		return nil, err
	}
	p := &compiledPolicy{readRanking: readRanking}
	placementEntry := rankingEntry
	if slices.ContainsFunc(user.Rules, func(r *ast.Rule) bool { return ruleName(r) == "placement" }) {
		placementEntry.hooks, placementEntry.query, p.readRanking = []string{"placement"}, `answer = data.baton.placement`, readPlacement
	}
	forHealth, forPlacement := reachableRules(compiled, healthEntry.hooks), reachableRules(compiled, placementEntry.hooks)
	if err := describe(lint(compiled, user, forHealth, forPlacement)); err != nil {
		return nil, err
	}
	var healthErr, placementErr error
	p.health, healthErr = buildProgram(healthEntry, user, compiled, forHealth)
	p.placement, placementErr = buildProgram(placementEntry, user, compiled, forPlacement)
	if err := errors.Join(healthErr, placementErr); err != nil {
		return nil, err
	}
	p.traits = traits{
		Digest:             fmt.Sprintf("%.8x", sha256.Sum256([]byte(builtinModule(healthEntry).String()+builtinModule(rankingEntry).String()+user.String()))),
		HasHealthRules:     len(p.health.rules) > 0,
		HasPlacementRules:  len(p.placement.rules) > 0,
		HealthReadsTime:    mayRead(p.health.rules, "now", "age"),
		PlacementReadsTime: mayRead(p.placement.rules, "now", "fitFor"),
		ReadsWorkloads:     mayRead(p.health.rules, "workloads"),
		ChecksRead:         checksRead(p.health.rules),
	}
	return p, nil
}

var userPackage = ast.MustParseRef("data.baton")

func parse(file, source string) (*ast.Module, error) {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(source, "\ufeff"))
	module, err := ast.ParseModuleWithOpts(file, source, ast.ParserOptions{RegoVersion: ast.RegoV1, Capabilities: capabilities()})
	if list, ok := errors.AsType[ast.Errors](err); ok {
		return nil, describe(list)
	} else if one, ok := errors.AsType[*ast.Error](err); ok {
		return nil, describe(ast.Errors{one})
	}
	return module, err
}

func builtinModule(entry entryPoint) *ast.Module {
	module, err := parse(entry.file, entry.builtin)
	if err != nil {
		panic(err)
	}
	return module
}

func newCompiler() *ast.Compiler {
	return ast.NewCompiler().WithCapabilities(capabilities())
}

// compileAll compiles modules together with all the built-in ones, with no schema.
func compileAll(modules ...*ast.Module) (*ast.Compiler, error) {
	all := map[string]*ast.Module{}
	for _, module := range append(modules, builtinModule(healthEntry), builtinModule(rankingEntry)) {
		all[module.Package.Location.File] = module
	}
	compiler := newCompiler().WithStrict(true)
	compiler.Compile(all)
	return compiler, describe(compiler.Errors)
}

// reachableRules returns the names of the user's rules that the hooks depend on, including the hooks.
func reachableRules(compiled *ast.Compiler, hooks []string) map[string]bool {
	names, seen := map[string]bool{}, map[*ast.Rule]bool{}
	var visit func(rule *ast.Rule)
	visit = func(rule *ast.Rule) {
		if rule == nil || seen[rule] {
			return
		}
		seen[rule] = true
		if rule.Location.File == userFile {
			names[ruleName(rule)] = true
		}
		visit(rule.Else)
		for next := range compiled.Graph.Dependencies(rule) {
			dependency, _ := next.(*ast.Rule)
			visit(dependency)
		}
	}
	for _, rule := range compiled.Modules[userFile].Rules {
		if slices.Contains(hooks, ruleName(rule)) {
			visit(rule)
		}
	}
	return names
}

func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

// buildProgram compiles only the named rules, against the schema of the entry point's input.
func buildProgram(entry entryPoint, user *ast.Module, compiled *ast.Compiler, names map[string]bool) (program, error) {
	unreached := func(rule *ast.Rule) bool { return !names[ruleName(rule)] }
	module := user.Copy()
	module.Rules = slices.DeleteFunc(module.Rules, unreached)
	// These rules come from the compiler, because it has resolved their imports.
	rules := slices.DeleteFunc(slices.Clone(compiled.Modules[userFile].Rules), unreached)

	compiler := newCompiler().WithSchemas(inputSchema(entry.schema, rules))
	compiler.Compile(map[string]*ast.Module{userFile: module, entry.file: builtinModule(entry)})
	problems := compiler.Errors
	for _, problem := range problems {
		if detail, ok := problem.Details.(*ast.RefErrInvalidDetail); ok && detail.Ref.HasPrefix(ast.InputRootRef) {
			problem.Message += " in the " + entry.name + " input"
		}
	}
	if len(problems) == 0 {
		problems = append(danglingRefs(compiler, entry, rules), checkHookTypes(compiler, rules)...)
	}
	if err := describe(problems); err != nil {
		return program{}, err
	}
	query, err := compiler.QueryCompiler().Compile(ast.MustParseBody(entry.query))
	return program{compiler: compiler, query: query, rules: rules}, err
}

// describe turns the first few problems into one error for the policy's author, or nil if there are none.
func describe(problems ast.Errors) error {
	var lines []string
	for _, problem := range problems {
		text := problem.Message
		if name, ok := strings.CutPrefix(text, "undefined function "); ok && ast.BuiltinMap[name] != nil {
			text = name + " is not allowed in a policy"
			if name == ast.NowNanos.Name {
				text += "; read input.now"
			}
		}
		if text == "empty module" {
			text = "it is empty; a policy starts with: package baton"
		}
		if strings.Contains(text, "keyword is required") {
			text += " (policies are in Rego v1; opa fmt --v0-v1 converts old syntax)"
		}
		switch detail := problem.Details.(type) {
		case *ast.RefErrInvalidDetail:
			if fields := fieldNames(detail.OneOf); fields != "" {
				text += "; the fields there are " + fields
			}
		case *ast.ArgErrDetail, *ast.UnificationErrDetail:
			text += " (" + strings.Join(detail.Lines(), "; ") + ")"
		}
		if line := locationPrefix(problem.Location) + Clip(text); len(lines) < 5 && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// locationPrefix returns the start of a message about a place in the source.
func locationPrefix(location *ast.Location) string {
	switch {
	case location == nil || location.File == "":
		return ""
	case location.File == userFile:
		return fmt.Sprintf("line %d: ", max(1, location.Row))
	default:
		return fmt.Sprintf("%s:%d: ", location.File, max(1, location.Row))
	}
}
