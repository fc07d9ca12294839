package enforce

import (
	"fmt"
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/test/pki"
)

func TestAFleetNeedsASoundCAForEachMemberAndMustBeTheOnlyOne(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	var bundles []string
	for _, name := range []string{"eu", "us"} {
		ca, err := pki.NewCA(name)
		s.must(err)
		bundles = append(bundles, string(ca.PEM))
	}
	fleet := func(name, eu, us string) yaml {
		return yaml(fmt.Sprintf(`{apiVersion: baton.dev/v1alpha1, kind: Fleet, metadata: {name: %s}, spec: {members: [
			{name: eu, address: "eu.example.com:7946", caBundle: %q}, {name: us, address: "us.example.com:7946", caBundle: %q}]}}`, name, eu, us))
	}
	s.refused(fleet("prod", bundles[0], "paste here"), "member us", "neither PEM")
	s.refused(fleet("prod", bundles[0], bundles[1]+bundles[0]), "eu and us share a CA")
	s.apply(fleet("prod", bundles[0], bundles[1]), fleet("prod", bundles[1], bundles[0]))
	s.refused(fleet("second", bundles[0], bundles[1]), "has Fleet prod already")
}

func TestABadPolicyIsRefusedAtApply(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	policy := func(rule string) yaml {
		return yaml(fmt.Sprintf(`{apiVersion: baton.dev/v1alpha1, kind: FailoverPolicy, metadata: {name: GROUP}, spec: {rego: %q}}`, "package baton\n\n"+rule))
	}
	s.apply(policy(`unhealthy contains "slow" if input.checks["latency"].value > 1`))
	s.refused(policy(`unhealthy contains "slow" if input.cheks["latency"].value > 1`), "cheks", "3")
}

func TestABadFailoverKindIsRefused(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	kind := func(name, spec string) yaml {
		return yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: ` + name + `}, spec: {` + spec + `}}`)
	}
	s.refused(kind("robots.example.com", "field: spec.replicas, parkedValue: 0"), "JSON pointer")
	s.refused(kind("robots.example.com", "field: /spec/size, parkedValue: {a: 1}"), "a number, a boolean or a string")
	s.refused(kind("robots", "field: /spec/size, parkedValue: 0"), "CustomResourceDefinition")
	s.refused(kind("rollouts.argoproj.io", "field: /spec/paused, parkedValue: true"), "built in")
}
