package mutation

var webhookMutants = []mutant{
	{"guards cost no quota", "pkg/webhook/guards/quota.go", "with: usage(guarded)}", "with: usage(bare)}; _ = guarded", "./pkg/webhook/guards", "TestQuotaFault"},
	{"guards that exist are counted twice", "pkg/webhook/guards/quota.go", "others.Sub(times(l.with[name], l.guarded))", "others.Sub(times(l.without[name], l.guarded))", "./pkg/webhook/guards", "TestQuotaFault"},
	{"a label on an unknown kind gets no warning", "pkg/webhook/admission/labels.go", "case workload.MayRunPods(resource) &&", "case false &&", "./pkg/webhook/admission", "TestOnlyALabelWithNoEffect"},
	{"a label on an empty Namespace gets no warning", "pkg/webhook/admission/labels.go", "!w.Cluster.HasMembers(name, group)", "false", "./pkg/webhook/admission", "TestOnlyALabelWithNoEffect"},
	{"another group's active is ignored", "pkg/webhook/cache/remote.go", "if name != own.Name &&", "if false &&", "./pkg/webhook/cache", "TestAWorkloadHasARival"},
	{"silence counts as having stopped", "pkg/webhook/cache/remote.go", "&& !g.heard {", "&& !g.heard && false {", "./pkg/webhook/cache", "TestAWorkloadHasARival"},
	{"the only replica is evicted", "pkg/webhook/guards/roll.go", "if d.Wanted < 2 {", "if false {", "./pkg/webhook/guards", "TestWhichPodIsEvicted"},
	{"a roll goes on past an unready replacement", "pkg/webhook/guards/roll.go", "p.Terminating || p.Guarded && !p.Ready", "p.Terminating", "./pkg/webhook/guards", "TestWhichPodIsEvicted"},
	{"a proof does not wait for admission", "pkg/webhook/reconcile/proof.go", "case m.held && !m.covered:", "case false:", "./pkg/webhook/reconcile", "TestAHeldMember"},
	{"admission adds no gate", "pkg/webhook/admission/pods.go", "action == workload.GatePod && !slices", "false && !slices", "./test/enforce", "TestNoMembersPodRuns"},
	{"pods with no workload are forgotten", "pkg/webhook/reconcile/members.go", "if len(loose) == 0 {", "if true {", "./test/enforce", "TestOrphanedAndTerminating"},
	{"the hold does not cover an unguarded pod's grace", "pkg/webhook/reconcile/parking.go", "case unguarded > 0:", "case false:", "./test/enforce", "TestTheStopTimeCovers"},
}
