package workload

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// DefaultKinds are declared unless a FailoverKind has the same name.
func DefaultKinds() []v1alpha1.FailoverKind { return []v1alpha1.FailoverKind{cloudNativePG()} }

// cloudNativePG describes a Cluster with a distributed topology. Its Ready condition and its phase
// stay healthy while it is fenced or its replication is broken, so neither is enough to go by.
func cloudNativePG() v1alpha1.FailoverKind {
	set := func(field, text string) v1alpha1.RoleField {
		return v1alpha1.RoleField{Field: field, Value: &apiextensionsv1.JSON{Raw: []byte(valueOf(text))}}
	}
	equals := func(path, text string) v1alpha1.RoleCondition {
		return v1alpha1.RoleCondition{JSONPath: path, Equals: &text}
	}
	differs := func(path, text string) v1alpha1.RoleCondition {
		return v1alpha1.RoleCondition{JSONPath: path, NotEquals: &text}
	}
	const (
		phase       = "{.status.phase}"
		unreachable = "Instance Status Extraction Error: HTTP communication issue"
		isPrimary   = "{.status.instancesReportedState.*.isPrimary}"
		// The operator's webhook changes this setting with the role, and refuses a Cluster without that change.
		archiveMode = "/spec/postgresql/parameters/archive_mode"
		// An instance has a timeline only while PostgreSQL answers.
		timelines = "{.status.instancesReportedState.*.timeLineID}"
	)
	return v1alpha1.FailoverKind{
		ObjectMeta: metav1.ObjectMeta{Name: "clusters.postgresql.cnpg.io"},
		Spec: v1alpha1.FailoverKindSpec{OperatorFields: []string{archiveMode}, Roles: &v1alpha1.Roles{
			Name: "{.spec.replica.self}", Token: "{.status.demotionToken}",
			Active: v1alpha1.Role{
				Set: []v1alpha1.RoleField{set("/spec/replica/primary", "${self}"), set("/spec/replica/promotionToken", "${token}")},
				// PostgreSQL is restarted once just after a promotion, which only the timeline and the phase show.
				// The phase need not be healthy, as it is not while any replica is down.
				When: []v1alpha1.RoleCondition{
					equals("{.status.lastPromotionToken}", "${token}"), equals("{.status.demotionToken}", ""), equals(isPrimary, "true"), differs(timelines, ""),
					differs(phase, "Promoting to primary cluster"), differs(phase, "Applying configuration"), differs(phase, "Primary instance is being restarted in-place"),
					differs(phase, unreachable),
				},
			},
			Standby: v1alpha1.Role{
				Set: []v1alpha1.RoleField{set("/spec/replica/primary", "${primary}"), set("/spec/replica/source", "${primary}"), set("/spec/replica/promotionToken", "")},
				When: []v1alpha1.RoleCondition{
					differs(isPrimary, "true"), equals(isPrimary, "false"),
					// An instance that does not answer is listed as no primary. The demotion itself stays in progress for ever after a crash.
					differs(phase, unreachable),
					differs(`{.status.conditions[?(@.type=="ReplicaClusterDesignatedPrimaryTransition")].status}`, "False"),
				},
			},
			Fenced: v1alpha1.Role{
				Set:  []v1alpha1.RoleField{set("/metadata/annotations/cnpg.io~1fencedInstances", `["*"]`)},
				When: []v1alpha1.RoleCondition{equals(timelines, ""), differs(phase, unreachable)},
			},
			// The received position of an idle standby may lie ahead of the primary's, and the replayed one never does.
			Position: &v1alpha1.Position{
				PodLabels: map[string]string{"cnpg.io/instanceRole": "primary"}, Scheme: "https", Port: 8000, Path: "/pg/status", Primary: "{.currentLsn}", Standby: "{.replayLsn}",
			},
		}},
	}
}
