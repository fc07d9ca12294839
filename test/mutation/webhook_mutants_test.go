package mutation

var webhookMutants = []mutant{
	// These break the proof that a group's pods are gone.
	{"a proof does not wait for admission", "pkg/webhook/reconcile/proof.go", "case m.held && !m.failsClosed:", "case false:", "./pkg/webhook/reconcile", "TestAHeldMember"},
	{"a proof does not wait for the pods to be listed", "pkg/webhook/reconcile/proof.go", "case !m.Synced:", "case false:", "./pkg/webhook/reconcile", "TestStoppedNeeds"},
	{"a proof does not wait for a ReplicaSet", "pkg/webhook/reconcile/proof.go", "return !c.Idle && !c.Owner.IsRun() }", "return false }", "./pkg/webhook/reconcile", "TestStoppedNeeds"},
	{"the cache alone proves a stop", "pkg/webhook/reconcile/proof.go", "return round.proven, waiting", "return cached, waiting", "./pkg/webhook/reconcile", "TestTheCacheAloneProvesNothing"},
	{"a proof ignores what the API server has", "pkg/webhook/reconcile/proof.go", "members[i].GroupMember = live[i]", "_ = live[i]", "./pkg/webhook/reconcile", "TestAProofFailsIf"},
	{"a proof overtakes a restore", "pkg/webhook/reconcile/proof.go", "if !p.hasEarlierTasks() {", "if true {", "./pkg/webhook/reconcile", "TestAProofWaitsFor"},
	{"a proof outlives its verdict", "pkg/webhook/reconcile/group.go", "if old.seq == key.seq && ", "if ", "./pkg/webhook/reconcile", "TestAProofDoesNotOutlive"},
	{"a proof ignores a workload that has just joined", "pkg/webhook/cache/confirm.go", "if counts(o) && c.ownerOf(o) == nil {", "if counts(o) && false {", "./pkg/webhook/cache", "TestConfirmFails"},
	{"a proof ignores a pod that the cache lacks", "pkg/webhook/cache/confirm.go", "&& !c.hasLivePod(p) {", "&& false {", "./pkg/webhook/cache", "TestConfirmFails"},
	{"a deleted ReplicaSet's pods are forgotten", "pkg/webhook/cache/ownerindex.go", "len(x.podsByOwner[c.Ref]) > 0 || ", "", "./pkg/webhook/cache", "TestWhichPodsAre"},
	{"pods with no workload are forgotten", "pkg/webhook/cache/member.go", "if len(loose) == 0 {", "if true {", "./pkg/webhook/cache", "TestALabelledPodWithNoWorkload"},

	// These break parking at a lapse.
	{"a lapse starts no new round", "pkg/webhook/reconcile/group.go", "desired.Lapsed, leads}", "false, leads}", "./pkg/webhook/reconcile", "TestALapseCancels"},
	{"a lapse waits out an earlier back-off", "pkg/webhook/reconcile/group.go", "f.retryAt = time.Time{}", "", "./pkg/webhook/reconcile", "TestAFailedTaskBacksOff"},
	{"a lapse leaves pods their whole grace", "pkg/webhook/reconcile/stop.go", "case p.desired.Lapsed:", "case false:", "./pkg/webhook/reconcile", "TestALapseDeletes"},
	{"a pod is deleted with no grace", "pkg/webhook/reconcile/stop.go", "max(int64(grace/time.Second), 1)", "max(int64(grace/time.Second), 0)", "./pkg/webhook/reconcile", "TestAPodsGrace"},
	{"a suspended machine misses a lapse", "pkg/webhook/reconcile/reconciler.go", "at != 0 && at < soon", "at != 0 && at < soon && false", "./pkg/webhook/reconcile", "TestAGroupIsQueued"},
	{"a follower takes over while it cannot read the Lease", "pkg/webhook/verdicts/leader.go", "m.connected, m.unrenewedFor = false, 0", "m.connected = false", "./pkg/webhook/verdicts", "TestTheLeaderIsAbsent"},
	{"the hold does not cover an unguarded pod's grace", "pkg/webhook/reconcile/stoptime.go", "case unguarded > 0:", "case false:", "./test/enforce", "TestTheStopTimeCovers"},
	{"the hold leaves out the writes for an unguarded workload", "pkg/webhook/reconcile/stoptime.go", "parking += min(unguarded", "parking = min(unguarded", "./pkg/webhook/reconcile", "TestOnlyWhatGuardsStop"},
	{"the hold leaves out the writes for an unguarded pod", "pkg/webhook/reconcile/stoptime.go", "return !pod.Guard.Armed()", "return false", "./pkg/webhook/reconcile", "TestOnlyWhatGuardsStop"},
	{"a Job is suspended last", "pkg/webhook/reconcile/pass.go", "range []bool{true, false}", "range []bool{false, true}", "./pkg/webhook/reconcile", "TestALapseSuspendsJobs"},
	{"the hold leaves out the write for a Job", "pkg/webhook/reconcile/stoptime.go", " || m.Kind.RunsToCompletion", "", "./pkg/webhook/reconcile", "TestOnlyWhatGuardsStop"},
	{"the hold leaves out the writes for a workload with no pods", "pkg/webhook/reconcile/stoptime.go", "awaitsWrites || m.Template == nil", "awaitsWrites || m.Template == nil && false", "./pkg/webhook/reconcile", "TestOnlyWhatGuardsStop"},

	// These break parking at admission.
	{"admission parks nothing", "pkg/webhook/admission/mutate.go", "d.Patch(k, u)...", "d.Patch(k, u)[:0]...", "./pkg/webhook/admission", "TestANewWorkloadIsParked"},
	{"admission answers before its caches are full", "pkg/webhook/admission/mutate.go", "m.Ready(); err != nil {", "m.Ready(); false {", "./pkg/webhook/admission", "TestAReplicaThatIsNotReady"},
	{"a follower ignores the leader's lapse", "pkg/webhook/admission/mutate.go", "asLeader.Lapsed {", "false {", "./pkg/webhook/admission", "TestAFollowerParks"},
	{"a standby's CronJob may create a Job", "pkg/webhook/admission/mutate.go", `; why != "" {`, "; false {", "./pkg/webhook/admission", "TestACronJobsJob"},
	{"a scale request starts a parked workload", "pkg/webhook/admission/scale.go", "if d.Value != asked {", "if false {", "./pkg/webhook/admission", "TestScalingOnAStandby"},
	{"admission adds no gate", "pkg/webhook/admission/pods.go", "action == workload.GatePod && !workload", "false && !workload", "./pkg/webhook/admission", "TestAMembersPod"},
	{"admission refuses no pod", "pkg/webhook/admission/pods.go", "if action == workload.RefusePod {", "if false {", "./pkg/webhook/admission", "TestAMembersPod"},
	{"another group's active is ignored", "pkg/webhook/verdicts/remote.go", "if name != own.Name &&", "if false &&", "./pkg/webhook/verdicts", "TestAWorkloadHasARival"},
	{"an active that has not reported counts as having stopped", "pkg/webhook/verdicts/remote.go", "&& !g.reported {", "&& !g.reported && false {", "./pkg/webhook/verdicts", "TestAWorkloadHasARival"},

	// These break warnings, quotas and the replacement of unguarded pods.
	{"a label on an unknown kind gets no warning", "pkg/webhook/admission/labels.go", "case workload.MayRunPods(resource) &&", "case false &&", "./pkg/webhook/admission", "TestOnlyALabelWithNoEffect"},
	{"a label on an empty Namespace gets no warning", "pkg/webhook/admission/labels.go", "!w.Cache.HasMembers(name, group)", "false", "./pkg/webhook/admission", "TestOnlyALabelWithNoEffect"},
	{"guards cost no quota", "pkg/webhook/quota/quota.go", "with: usage(guarded)}", "with: usage(bare)}; _ = guarded", "./pkg/webhook/quota", "TestQuotaFault"},
	{"guards that exist are counted twice", "pkg/webhook/quota/quota.go", "others.Sub(times(l.with[name], l.guarded))", "others.Sub(times(l.without[name], l.guarded))", "./pkg/webhook/quota", "TestQuotaFault"},
	{"the only replica is evicted", "pkg/webhook/guards/roll.go", "if d.replicas < 2 {", "if false {", "./pkg/webhook/guards", "TestWhichPodIsEvicted"},
	{"a roll goes on past an unready replacement", "pkg/webhook/guards/roll.go", "p.leaving || p.guarded && !p.Ready", "p.leaving", "./pkg/webhook/guards", "TestWhichPodIsEvicted"},

	{"a stop is proven while a step may run", "pkg/webhook/reconcile/proof.go", "if p.desired.Verdict.Sequence.Limited {", "if false {", "./test/enforce", "TestNoStopIsProven"},
	{"a step starts before its Job is stored", "pkg/webhook/reconcile/steps.go", "case r.job != nil && !sequence.Job.Created:", "case false:", "./test/enforce", "TestAStepRunsOnce"},
	{"a deleted run is created again", "pkg/webhook/reconcile/steps.go", "case !sequence.Job.Created && m.earl", "case m.earl", "./pkg/webhook/reconcile", "TestARunThatWasDeleted"},
}
