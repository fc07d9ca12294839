package mutation

const (
	rehearsalPod     = "TestARehearsalPodKeeps"
	rehearsalCore    = "pkg/core/handover/rehearsal.go"
	rehearsalBuilder = "pkg/workload/inject/rehearsal.go"
)

var rehearsalMutants = []mutant{
	{"rehearsal: it mounts claims", rehearsalBuilder, "if v.Secret != nil ||", "if v.PersistentVolumeClaim != nil || v.Secret != nil ||", "./pkg/workload/inject", rehearsalPod},
	{"rehearsal: it gets a projected token", rehearsalBuilder, "return s.Secret == nil && s.ConfigMap == nil", "return false", "./pkg/workload/inject", rehearsalPod},
	{"rehearsal: it runs the user's command", rehearsalBuilder, "r.Args = c.Command[:1]", "r.Command = c.Command", "./pkg/workload/inject", rehearsalPod},
	{"rehearsal: a sidecar may be injected", "pkg/workload/preflight/pod.go", "if i < 0 || !slices.Equal(own[i].Command, c.Command) || own[i].Lifecycle == nil && c.Lifecycle != nil", "if i >= 0 && !slices.Equal(own[i].Command, c.Command)", "./pkg/workload/preflight", "TestARehearsalPodThatAWebhook"},
	{"rehearsal: a broken standby is fit", "pkg/core/handover/planner.go", "!v.skipsRehearsal(c.Name)", "false", "./pkg/core/handover", "TestOnlyAFailureMakes"},
	{"rehearsal: an old one answers a request", rehearsalCore, "case report.Rehearsal.After.Equal(r.after):", "default:", "./pkg/core/handover", "TestARequestIsAnswered"},
	{"rehearsal: a pass forgives a failed takeover", rehearsalCore, "r.sawFailure && outcome == contract.Passed", "outcome == contract.Passed", "./pkg/core/handover", "TestWhatEndsTheMark"},
	{"pull: a short fault starts one", "pkg/core/handover/pull.go", "s.Base.Term > 0 && !s.filled() && (p.wants(v.self) ||", "s.Base.Term > 0 && (!v.peers.get(s.holder).live() ||", "./test/simulation", "TestAFaultThatMovesNothingPulls"},
	{"pull: it takes quota that the takeover needs", "pkg/webhook/rehearsal/pull.go", "demands := slices.Clip(takeover)", "demands := slices.Clip(takeover[:0])", "./test/enforce", "TestImagesArePulled"},
	{"rehearsal: a bad release moves a running group", "pkg/core/handover/startup.go", " && m.Outcome.ReadyAt == 0", "", "./pkg/core/handover", "TestOnlyATakeoverThatStays"},
}
