package mutation

var viewMutants = []mutant{
	{"doctor passes unguarded pods", "pkg/view/groups.go", `e.add(Failure, "In "+c.Name`, `e.add(Warning, "In "+c.Name`, "./pkg/view", "TestEachFaultIsFound"},
	{"switch denies an overlap", "pkg/cli/switch_command.go", "case len(running) > 0:", "case false:", "./pkg/cli", "TestSwitchNeverDenies"},
	{"doctor passes pods that a label leaves out", "pkg/cli/doctor_labels.go", "case len(o.outsiders) > 0:", "case false:", "./pkg/cli", "TestDoctorFindsLabels"},
	{"doctor passes what it could not read", "pkg/cli/doctor_labels.go", "a.unread(); err != nil", "a.unread(); false", "./pkg/cli", "TestDoctorFindsLabels"},
}
