package mutation

var drillMutants = []mutant{
	{"a drill takes the group back from whoever moved it", "pkg/core/drill/drill.go", "case latest.Number > m.record.LastMove:", "case false:", "./pkg/core/drill", "TestADrillMovesTheGroupOnly"},
	{"a drill moves the group long after it was due", "pkg/core/drill/drill.go", "m.Now.Sub(due) > returnTimeout", "false", "./pkg/core/drill", "TestADrillMovesTheGroupOnly"},
	{"a schedule drills in an incident", "pkg/core/drill/schedule.go", ` || f.incident() != ""`, "", "./pkg/core/drill", "TestASlotOrdersADrillOnlyInCalm"},
	{"failback cuts a drill's stay short", "pkg/core/handover/planner.go", "if inStay(v, h.latest()) {", "if false {", "./pkg/core/handover", "TestFailbackWaits"},
}
