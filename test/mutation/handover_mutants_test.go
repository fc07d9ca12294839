package mutation

func init() {
	const (
		group     = "pkg/core/handover/group.go"
		verdicts  = "pkg/core/handover/verdict.go"
		resources = "pkg/workload/inject/resources.go"
		quota     = "pkg/webhook/guards/quota.go"
		findings  = "pkg/view/groups.go"
		warner    = "pkg/webhook/admission/labels.go"
		audit     = "pkg/cli/doctor_labels.go"

		guards = "./pkg/webhook/guards"
		cli    = "./pkg/cli"

		cannotStop  = "TestAHolderThatCannotStop"
		cannotStart = "TestAClusterThatCannotStart"
	)
	mutants = append(mutants, []mutant{
		{"H5 the seat moves though a pod cannot be stopped", leave, `parked && g.report.CannotStop != ""`, `!g.report.Overdue && g.report.CannotStop != ""`, simulation, cannotStop},
		{"H5 peers are not told that the holder cannot stop", group, "Stuck: g.stuck,", "", simulation, cannotStop},
		{"H5 a switch is accepted while the holder cannot stop", "pkg/core/handover/order.go", `case g.Stuck(r.From) != "":`, "case false:", simulation, cannotStop},
		{"H5 a pause hides that the holder cannot stop", "pkg/core/handover/status.go", `case stuck != "" && orders.Force == nil:`, "case false:", simulation, "TestAPauseDoesNotHide"},
		{"H5 a webhook's restart fails a switch", leave, "other.live() && other.Stuck:", "other.live() && other.Blocked.Reason == ReasonCannotStop:", simulation, "TestASwitchOutlasts"},
		{"L1 a cluster that cannot start is fit", group, `g.checked != nil && g.report.CannotStart != ""`, "false", simulation, cannotStart},
		{"L1 a cluster that cannot start is unhealthy", group, "h.Unfit = append(slices.Clip(h.Unfit),", "h.Unhealthy = append(slices.Clip(h.Unhealthy),", simulation, cannotStart},
		{"L1 a switch goes to a cluster that became unfit", leave, `CauseUnhealthy || h.To != ""`, "CauseUnhealthy", simulation, cannotStart},
		{"a second Park order is no new verdict", verdicts, "!v.ParkOrderedAt.Equal(old.ParkOrderedAt) ||", "", simulation, "TestTheVerdictHas"},
		{"other clusters are no new verdict", verdicts, "!identical(v.Clusters, old.Clusters) ||", "", simulation, "TestTheVerdictHas"},
		{"a gated pod counts against its cluster", "pkg/gossip/health/cluster.go", " && !gated(&pod)", "", "./pkg/gossip/health", "TestAPodBehindASchedulingGate"},

		{"a guard ignores the LimitRanges", resources, "boundsOf(n.name, limits)", "boundsOf(n.name, nil)", guards, "TestTheAPIServerAgrees"},
		{"a guard makes a BestEffort pod Burstable", resources, "if class == corev1.PodQOSBestEffort {", "if false {", "./pkg/workload/inject", "TestAGuardsResources"},
		{"guards cost no quota", quota, "with: usage(guarded)}", "with: usage(bare)}; _ = guarded", guards, "TestQuotaFault"},
		{"guards that exist are counted twice", quota, "others.Sub(times(l.with[name], l.guarded))", "others.Sub(times(l.without[name], l.guarded))", guards, "TestQuotaFault"},

		{"doctor passes unguarded pods", findings, `e.add(Failure, "In "+c.Name`, `e.add(Warning, "In "+c.Name`, "./pkg/view", "TestEachFaultIsFound"},
		{"switch denies an overlap", "pkg/cli/switch_command.go", "case len(running) > 0:", "case false:", cli, "TestSwitchNeverDenies"},
		{"doctor passes pods that a label leaves out", audit, "case len(o.outsiders) > 0:", "case false:", cli, "TestDoctorFindsLabels"},
		{"doctor passes what it could not read", audit, "a.unread(); err != nil", "a.unread(); false", cli, "TestDoctorFindsLabels"},
		{"a label on an unknown kind gets no warning", warner, "case workload.MayRunPods(resource) &&", "case false &&", "./pkg/webhook/admission", "TestOnlyALabelWithNoEffect"},
		{"a label on an empty Namespace gets no warning", warner, "!w.Cluster.HasMembers(name, group)", "false", "./pkg/webhook/admission", "TestOnlyALabelWithNoEffect"},
	}...)
}
