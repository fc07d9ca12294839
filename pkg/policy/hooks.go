package policy

import (
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/types"
)

// A hook is a rule that a user may define and that Baton reads.
type hook struct {
	kind ast.RuleKind
	// depth is the length of the rule's head: 1 for a name, 2 for a name and a key.
	depth int
	form  string
}

var hooks = map[string]hook{
	"unhealthy": {ast.MultiValue, 1, `unhealthy contains "a message" if ...`},
	"unfit":     {ast.MultiValue, 1, `unfit contains "a message" if ...`},
	"stop":      {ast.MultiValue, 1, `stop contains "a reason" if ...`},
	"manual":    {ast.MultiValue, 1, `manual contains "a reason" if ...`},
	"excluded":  {ast.MultiValue, 2, `excluded[cluster.name] contains "a reason" if ...`},
	"placement": {ast.SingleValue, 1, `placement := ["a cluster", "another"]`},
}

func problem(location *ast.Location, format string, args ...any) *ast.Error {
	return ast.NewError(ast.CompileErr, location, format, args...)
}

// checkHookForms finds hooks that are the wrong kind of rule.
func checkHookForms(user *ast.Module) (problems ast.Errors) {
	for _, rule := range user.Rules {
		head := rule.Head
		h, isHook := hooks[ruleName(rule)]
		if isHook && (head.RuleKind() != h.kind || len(head.Ref()) != h.depth || len(head.Args) > 0 || isNonStringConstant(head.Key)) {
			problems = append(problems, problem(rule.Location, "%s must have the form: %s", ruleName(rule), h.form))
		}
	}
	return problems
}

func isNonStringConstant(term *ast.Term) bool {
	return term != nil && ast.IsConstant(term.Value) && ast.ValueName(term.Value) != "string"
}

// lint finds valid Rego that cannot do what its author meant.
func lint(whole *ast.Compiler, user *ast.Module, forHealth, forPlacement map[string]bool) (problems ast.Errors) {
	for _, rule := range user.Rules {
		name := ruleName(rule)
		_, isHook := hooks[name]
		switch used := forHealth[name] || forPlacement[name]; {
		case isHook && !used:
			problems = append(problems, problem(rule.Location, "%s has no effect, as placement replaces the built-in ranking; build placement from data.builtin.eligible", name))
		case !used:
			problems = append(problems, problem(rule.Location, "nothing uses the rule %s; Baton reads unhealthy, unfit, excluded, stop, manual and placement", name))
		}
	}
	// A misspelt hook leaves its helpers unused too. It usually comes after them, so reversing reports it
	// first.
	slices.Reverse(problems)
	ast.WalkExprs(whole.Modules[userFile], func(expr *ast.Expr) bool {
		if expr.IsCall() && strings.HasPrefix(expr.Operator().String(), "time.") && mentions(expr, "Local") {
			problems = append(problems, problem(expr.Location, `the time zone "Local" may differ between clusters; name one, such as "Europe/Berlin"`))
		}
		return false
	})
	ast.WalkExprs(user, func(expr *ast.Expr) bool {
		if word, ok := comparedWithResult(expr); ok && !slices.Contains([]ast.String{"Pass", "Fail", "Unknown"}, word) {
			problems = append(problems, problem(expr.Location, `a check's result is "Pass", "Fail" or "Unknown", never %s`, word))
		}
		return false
	})
	return problems
}

// comparedWithResult returns the string that expr compares with input.checks[name].result, if there is one.
func comparedWithResult(expr *ast.Expr) (ast.String, bool) {
	if !expr.IsCall() || !slices.Contains([]string{"eq", "equal", "neq"}, expr.Operator().String()) || len(expr.Operands()) != 2 {
		return "", false
	}
	for i, operand := range expr.Operands() {
		if ref, ok := operand.Value.(ast.Ref); ok && len(ref) == 4 && ref.HasPrefix(checksRef) && ref[3].Equal(ast.StringTerm("result")) {
			word, ok := expr.Operand(1 - i).Value.(ast.String)
			return word, ok
		}
	}
	return "", false
}

// danglingRefs finds references into data that lead to no rule. Rego would silently treat them as undefined.
func danglingRefs(compiler *ast.Compiler, entry entryPoint, rules []*ast.Rule) (problems ast.Errors) {
	for _, rule := range rules {
		for _, ref := range refsIn(rule) {
			if ref.HasPrefix(ast.DefaultRootRef) && len(compiler.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) == 0 {
				problems = append(problems, problem(rule.Location, "%s is not a rule that %s can read", ref.GroundPrefix(), entry.name))
			}
		}
	}
	return problems
}

// checkHookTypes finds hooks whose values are known not to be strings.
func checkHookTypes(compiler *ast.Compiler, rules []*ast.Rule) (problems ast.Errors) {
	for _, rule := range rules {
		name := ruleName(rule)
		h, ok := hooks[name]
		if !ok {
			continue
		}
		whole := compiler.TypeEnv.GetByRef(userPackage.Append(ast.StringTerm(name)))
		element := whole
		for range h.depth {
			element = types.Values(element)
		}
		_, isSet := whole.(*types.Set)
		_, isObject := whole.(*types.Object)
		list, isList := whole.(*types.Array)
		switch {
		case isList && list.Len() == 0 && list.Dynamic() == nil:
		case name == "placement" && (isSet || isObject), !types.Contains(element, types.S):
			problems = append(problems, problem(rule.Location, "%s must have the form: %s; its type is %s", name, h.form, types.Sprint(whole)))
		}
	}
	return problems
}

// mentions reports whether node contains one of the words as a string.
func mentions(node ast.Node, words ...string) (found bool) {
	ast.WalkTerms(node, func(term *ast.Term) bool {
		if word, ok := term.Value.(ast.String); ok && slices.Contains(words, string(word)) {
			found = true
		}
		return found
	})
	return found
}

// mayRead reports whether rules name one of the fields, or use the input in a way that could read any field.
func mayRead(rules []*ast.Rule, fields ...string) bool {
	readsAny := func(ref ast.Ref) bool {
		return ref.HasPrefix(ast.InputRootRef) && (len(ref) == 1 || !ref[1].IsGround())
	}
	return slices.ContainsFunc(refsIn(rules...), readsAny) || slices.ContainsFunc(rules, func(rule *ast.Rule) bool { return mentions(rule, fields...) })
}

func refsIn(rules ...*ast.Rule) (refs []ast.Ref) {
	for _, rule := range rules {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			refs = append(refs, ref)
			return false
		})
	}
	return refs
}
