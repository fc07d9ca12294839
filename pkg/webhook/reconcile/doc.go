// Package reconcile makes what exists match the verdicts, and reports back.
//
// It watches through feeds (feed.go) that keep only what they need: the workloads of every kind
// that have a label (kinds.go), and in the namespaces of those and of labelled pods (space.go) the
// pods (pod.go), the ReplicaSets and Jobs between those and the workloads (family.go), and the autoscalers.
// The inventory (inventory.go) holds it all, for admission too, says which pods belong to which member
// (members.go), and forgets what no member answers for (strangers.go). skimmer.go reads workloads cheaply.
//
// Each group has a loop (loop.go) that wakes on any change or lapse (leases.go) and makes one pass
// (pass.go). Every replica reports (report.go, parking.go). Only a responsible one
// (standing.go, silence.go) acts: it parks and restores (write.go, ownership.go), holds and releases the pods
// of what cannot be parked (hold.go), stops what is left running (stop.go), and proves that it is gone
// (proof.go, confirm.go). It waits for Jobs and controllers only while they get somewhere (progress.go).
//
// The warden (warden.go) looks at all groups at once. It labels members' pods (podlabels.go), reports
// on their guards (guardstatus.go, quotas.go, kit.go, canary.go), and replaces pods that have none (roll.go).
// upgrade.go keeps an upgrade from stopping anything. lineage.go finds a new pod's workload for admission.
//
// hooks.go and podhooks.go keep the admission entries that depend on what is in
// the cluster, and reach.go notices when the API server cannot call the webhook.
package reconcile
