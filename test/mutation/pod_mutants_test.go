package mutation

func init() {
	const (
		pods   = "pkg/workload/pods.go"
		check  = "pkg/workload/check.go"
		stance = "pkg/workload/stance.go"
		remote = "pkg/webhook/cache/remote.go"
		roll   = "pkg/webhook/guards/roll.go"

		workload = "./pkg/workload"
		cache    = "./pkg/webhook/cache"
		guards   = "./pkg/webhook/guards"
		enforce  = "./test/enforce"

		newPod = "TestWhatBecomesOfANewPod"
	)
	mutants = append(mutants, []mutant{
		{"the template's label is ignored", "pkg/workload/membership.go", "case hasTemplate:", "case false:", workload, "TestWhatMakesAMember"},
		{"an orphaned ReplicaSet is no member", "pkg/workload/membership.go", `o.Labels[LabelMember] != "" && !o.Owned():`, "false:", workload, "TestWhatMakesAMember"},
		{"a handover skips what it cannot park", stance, "return s.Admits(o) && s.wantsOneCopy(o)", "return s.Admits(o) && s.wantsOneCopy(o) && o.Parkable()", workload, "TestWhatCannotBeParked"},
		{"a StatefulSet is parked though it loses its volumes", "pkg/workload/object.go", `o.Hazard == "" && `, "", workload, "TestWhatCannotBeParked"},
		{"a pod starts on a standby", pods, "return GatePod, why", "return StartPod, why", workload, newPod},
		{"batch work waits on a standby", pods, "case gateable && (!pod.RunsToEnd || mayBeRunning):", "case gateable || mayBeRunning:", workload, newPod},
		{"a pod that nothing could stop is not gated", pods, "(pod.Guarded || o.Parkable() || !gateable):", "true:", workload, newPod},
		{"a new pod starts before the first decision", pods, "p == NeverSeen && o.Parkable()", "p == NeverSeen", workload, newPod},
		{"gates are released on a standby", pods, "(s.Action(o) == contract.Run || s.Draining) && ", "", workload, "TestGatedPods"},
		{"a CronJob that is not suspended repeats a slot", pods, "case !slot.After(later(cronJob.LastRun, s.Mark(cronJob, time.Time{}).Time)):", "case false:", workload, "TestACronJobThatIsNot"},
		{"an operator's Job waits for a takeover", pods, "return !job.HasCopies() || ", "return ", workload, "TestOnlyAJob"},
		{"a label can be removed by accident", check, "case o.Settings.Leave || old.Settings.Leave ||", "case true ||", workload, "TestLeavingNeeds"},
		{"an unguardable workload is admitted", check, `if w.Obstacle != "" {`, "if false {", workload, "TestAnObstacle"},
		{"a relabel forgets the old group", "pkg/workload/decide.go", "r.From = cmp.Or(r.From, old.Group)", "", workload, "TestARelabelled"},
		{"another group's active is ignored", remote, "if name != own.Name &&", "if false &&", cache, "TestAWorkloadHasARival"},
		{"silence counts as having stopped", remote, "&& !g.heard {", "&& !g.heard && false {", cache, "TestAWorkloadHasARival"},
		{"an upgrade stops what ran", stance, "s.Allowances[o.UID].OnStandby &&", "false &&", workload, "TestAnAllowance"},
		{"the only replica is evicted", roll, "if d.Wanted < 2 {", "if false {", guards, "TestWhichPodIsEvicted"},
		{"a roll goes on past an unready replacement", roll, "p.Terminating || p.Guarded && !p.Ready", "p.Terminating", guards, "TestWhichPodIsEvicted"},
		{"a proof does not wait for admission", "pkg/webhook/reconcile/proof.go", "case m.held && !m.covered:", "case false:", "./pkg/webhook/reconcile", "TestAHeldMember"},
		{"admission adds no gate", "pkg/webhook/admission/pods.go", "action == workload.GatePod && !slices", "false && !slices", enforce, "TestNoMembersPodRuns"},
		{"pods with no workload are forgotten", "pkg/webhook/reconcile/members.go", "if len(loose) == 0 {", "if true {", enforce, "TestOrphanedAndTerminating"},
		{"the hold does not cover an unguarded pod's grace", "pkg/webhook/reconcile/parking.go", "case unguarded > 0:", "case false:", enforce, "TestTheStopTimeCovers"},
	}...)
}
