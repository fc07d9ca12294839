// Package sweep makes what exists match the verdicts, and reports back.
//
// It watches through feeds (feed.go) that keep only what they need: labelled
// workloads of every kind (kinds.go), and in their namespaces (space.go) the
// pods, the ReplicaSets and Jobs between those and the workloads (family.go),
// and the autoscalers. The inventory (inventory.go) holds it all, for admission too,
// and forgets what no workload answers for (strangers.go). skimmer.go reads workloads cheaply.
//
// Each group has a loop (loop.go) that wakes on any change or lapse (leases.go) and makes one pass
// (pass.go). Every replica reports (report.go, parking.go). Only a responsible one
// (standing.go, silence.go) acts: it parks and restores (write.go, ownership.go),
// stops what is left running (stop.go), and proves that it is gone (proof.go, confirm.go).
// It waits for Jobs and controllers only while they get somewhere (progress.go).
//
// The warden (warden.go) counts the pods that have no guard, proves that guards
// work in a namespace (kit.go, canary.go), and keeps them from harming a pod
// (remedy.go, trial.go). lineage.go finds a new pod's workload for admission.
//
// hooks.go and podhooks.go keep the admission entries that depend on what is in
// the cluster, and reach.go notices when the API server cannot call the webhook.
package sweep
