package mutation

var viewMutants = []mutant{
	{"doctor passes unguarded pods", "pkg/view/check_groups.go", `ch.add(Failure, "In "+c.Name`, `ch.add(Warning, "In "+c.Name`, "./pkg/view", "TestEachFaultIsFound"},
	{"switch denies an overlap", "pkg/cli/switch_command.go", "case len(running) > 0:", "case false:", "./pkg/cli", "TestSwitchNeverDenies"},
	{"doctor passes pods that a label leaves out", "pkg/cli/doctor_labels.go", "case len(o.unmanagedPods) > 0:", "case false:", "./pkg/cli", "TestDoctorFindsLabels"},
	{"doctor passes a cluster with no admission policies", "pkg/cli/doctor_policies.go", "if faults == nil {", "if true {", "./pkg/cli", "TestAStatusCountsOnlyWhileItsWriterIsSeenAlive"},
	{"doctor passes what it could not read", "pkg/cli/doctor_labels.go", "a.readError(); err != nil", "a.readError(); false", "./pkg/cli", "TestDoctorFindsLabels"},
	{"install gives one cluster a second member's identity", "pkg/cli/install_command.go", "len(names) > 0 && !slices.Contains(names, name)", "len(names) < 0", "./pkg/cli", "TestInstallApplies"},
	{"init overwrites an edited file silently", "pkg/cli/install/file.go", "f.policy == generated && !hasChecksumOf(checksums, old)", "false", "./pkg/cli", "TestInitKeepsAnEditedFile"},
}
