package mutation

func init() {
	const (
		processes = "pkg/guard/processes.go"
		mounts    = "pkg/guard/mounts.go"
		run       = "pkg/guard/run.go"
		identity  = "pkg/workload/inject/identity.go"
		obstacle  = "pkg/workload/inject/obstacle.go"

		guard  = "./pkg/guard"
		inject = "./pkg/workload/inject"

		stopped    = "TestWhichProcessesKeepAPodFromBeingStopped"
		defers     = "TestAGuardLeavesSIGTERMToTheKubelet"
		eachGuards = "TestEachContainerHasAGuardThatMaySignalIt"
	)
	mutants = append(mutants, []mutant{
		{"guard: a process out of reach counts as stopped", processes, "role == ours || role == ungated && t.signal(p, 0)", "(role == ours || role == ungated) && t.signal(p, 0)", guard, stopped},
		{"guard: a process of unknown role is not its own", mounts, `case gated, roots["/"] == "":`, "case gated:", guard, stopped},
		{"guard: an opaque mount is another guard's", mounts, " && path.Base(facts) == factsDir", "", guard, stopped},
		{"guard: an unreadable /proc is an empty pod", processes, "yield(process{})", "", guard, "TestAPodWhoseProcessesCannotBeListed"},
		{"guard: a profile that forbids signals goes unnoticed", processes, "err := kill(child.Process.Pid, syscall.SIGKILL)", "var err error", guard, "TestAGuardWhoseProfileForbidsSignals"},
		{"guard: two guards send SIGTERM to one container", mounts, "return theirs", "return ours", guard, "TestSIGTERMGoesOnce"},
		{"guard: it does not defer to the kubelet", run, " && !g.processes.kubeletMayBeStopping(g.stop.firstPIDs)", "", guard, defers},
		{"guard: a hook that is starting does not count", processes, "fresh && t.starting(p) || ", "", guard, defers},
		{"guard: the application's hook does not count", processes, "return fresh && role != ungated", "return false", guard, defers},
		{"guard: a hook from before the lapse does not count", processes, " || t.commandEnds(p, PreStopCommand)", "", guard, defers},
		{"guard: it leaves SIGKILL to the kubelet", run, "if orders.Kill {", "if orders.Kill && !g.stop.owesSIGTERM {", guard, defers},
		{"guard: a deferred SIGTERM is forgotten", run, "g.stop.owesSIGTERM || orders.Terminate", "orders.Terminate", guard, "TestSIGTERMFollows"},
		{"guard: it exits before the application", run, " && !g.processes.applicationRuns()", "", guard, "TestAGuardThatIsToldToExit"},
		{"guard: the kubelet gets two seconds", "pkg/guard/state.go", "s.Lease.StopBy.Sub(s.Lease.RunUntil) / kubeletShare", "2 * time.Second", guard, "TestALapseShutsTheGate"},

		{"guard: one guard for all images", identity, "id.image = c.Image", "id.image = pod.Spec.Containers[0].Image", inject, eachGuards},
		{"guard: one guard for all AppArmor profiles", identity, "appArmor: appArmorOf(pod, c), ", "", inject, eachGuards},
		{"guard: one guard for all SELinux types", identity, ", seLinux: seLinuxOf(&pod.Spec, c)", "", inject, eachGuards},
		{"guard: it lacks its containers' profiles", "pkg/workload/inject/patch.go", "copyProfiles(pod, g.named(spec), &c)", "", inject, eachGuards},
		{"guard: a confined guard for a privileged container", identity, "return identity{privileged: true}", "return identity{}", inject, eachGuards},
		{"guard: SELinux options need no level", obstacle, `options.Level == "" && `, "false && ", inject, "TestObstacles"},
		{"guard: SELinux levels may differ", obstacle, "case options.Level != seLinuxOf(spec, all[0]).Level:", "case false:", inject, "TestObstacles"},
	}...)
}
