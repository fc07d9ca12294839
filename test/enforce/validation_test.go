package enforce

import (
	"fmt"
	"strings"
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
	s.refused(policy(`stop contains "x" if count(concat(sprintf("%999999d", [0]), ["" | some _ in numbers.range(1, 9999)])) == 0`), "the limit of 192 MiB of memory")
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

func TestABadWaveOrStepIsRefusedWithItsForm(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	for _, wave := range []string{"first", "1.5", "", "1001", "-1001"} {
		s.refused(deployment("app", 1).annotated(`baton.dev/wave: "`+wave+`"`), "baton.dev/wave", `a whole number from -1000 to 1000, such as "1"`)
	}
	s.refused(deployment("app", 1).byTemplate().pods("baton.dev/wave: last"), "a whole number")
	s.refused(stepJob("step", "Always"), "baton.dev/run", "OnActivate or OnDeactivate")
	s.refused(deployment("app", 1).annotated("baton.dev/run: OnActivate"), "on a Job")
	s.refused(yearly("cron").annotated("baton.dev/run: OnActivate"), "on a Job")
	s.refused(stepJob(strings.Repeat("a", 53), "OnActivate"), "at most 52 characters")
	s.verdict.Rules.Shared = true
	s.publish()
	s.refused(stepJob("step", "OnActivate"), "maxActive 1")
}

func TestABadLagOrDrainIsRefusedWithItsForm(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	group := func(spec string) yaml {
		return yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverGroup, metadata: {name: GROUP}, spec: {namespaces: [GROUP], ` + spec + `}}`)
	}
	for _, lag := range []string{"soon", `"30"`, "1s", "25h", "-10s", `""`, "1d", "9999999999h"} {
		s.refused(group("data: {maxLag: "+lag+"}"), "spec.data.maxLag", "a duration from 5s to 24h, such as 30s")
	}
	for _, drain := range []string{"soon", `"30"`, "2h", "-1s"} {
		s.refused(group("traffic: {drain: "+drain+"}"), "spec.traffic.drain", "a duration from 0s to 1h, such as 30s")
	}
	s.refused(group("data: {maxLag: 30}"), "maxLag", "string")
	s.refused(group("data: {}"), "set maxLag, check or both")
	s.refused(group("data: {check: missing}"), "the name of an entry in checks")
	s.refused(group("maxActive: 2, data: {maxLag: 30s}"), "maxActive must be 1")
	s.kubectl(group("data: {maxLag: 1m30s}, traffic: {drain: 0s}").String(), "create", "--dry-run=server", "-f-")
}

func TestBadRolesAreRefusedWithTheirForm(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	const good = `{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: vaults.example.com}, spec: {roles: {lossless: true,
		active: {set: [{field: /spec/primary, value: "${self}"}], when: [{jsonPath: "{.status.role}", equals: writer}]},
		standby: {set: [{field: /spec/primary, value: "${primary}"}], when: [{jsonPath: "{.status.role}", equals: reader}]},
		fenced: {set: [{field: /spec/stop, value: true}], when: [{jsonPath: "{.status.pods}", equals: "0"}]}}}}`
	s.kubectl(good, "create", "--dry-run=server", "-f-")
	for _, c := range []struct{ old, bad, form string }{
		{"/spec/stop", "spec.stop", "a JSON pointer into spec"},
		{"/spec/stop", "/status/stop", "a JSON pointer into spec"},
		{"/spec/stop", "/spec/primary", "a fence must leave the role alone"},
		{"value: true", "value: [1]", "a number, a boolean or a string"},
		{"${primary}", "${leader}", "not one of ${self}, ${primary} and ${token}"},
		{"${primary}", "${self}", "different values"},
		{"{.status.pods}", ".status.pods", "such as {.status.phase}"},
		{"{.status.pods}", "{.status[}", "such as {.status.phase}"},
		{"lossless: true,", "", "set token"},
		{", equals: reader", "", "set equals or notEquals"},
		{"set: [{field: /spec/stop, value: true}]", "set: []", "at least 1 items"},
		{"roles: {", "field: /spec/size, parkedValue: 0, roles: {", "set field and parkedValue to park the kind, or roles"},
	} {
		s.refused(yaml(strings.Replace(good, c.old, c.bad, 1)), c.form)
	}
}
