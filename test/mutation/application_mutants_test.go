package mutation

const (
	handoverDir = "pkg/core/handover/"
	handoverPkg = "./pkg/core/handover"
	simulation  = "./test/simulation"
)

var applicationMutants = []mutant{
	{"W1 no wave waits", handoverDir + "sequence.go", "if atEnd(next) && !run.Stopping {", "if !run.Stopping && next.Part == contract.Workloads && next.Stage != first {", simulation, "TestW1_AWaveWaits"},
	{"W1 an old report opens a stage", handoverDir + "sequence.go", "} else if in.local.report.Seq == old.Seq {", "} else {", handoverPkg, "TestW1_"},
	{"W1 no order after a lapse", handoverDir + "sequence.go", "case action != contract.Run || ", "case run.Finished && !run.Stopping || action != contract.Run || ", simulation, "TestW1_WhatALapse"},
	{"W1 no order before the first report", handoverDir + "sequence.go", " || !l.reported() && stored.Ordered", "", simulation, "TestW1_AReplicaThatRestarts"},
	{"W2 a stop goes forwards", handoverDir + "run.go", "range slices.Backward(report.Stages)", "range report.Stages", simulation, "TestW2_APlannedMove"},
	{"W2 traffic is not drained", handoverDir + "run.go", "case (wall.Before(ends) || r.awaitsDrain()) && ", "case false && ", simulation, "TestW2_APlannedMove"},
	{"W2 deciding again ends the order", handoverDir + "sequencing.go", "run.To = h.To", "run.Finished = true", simulation, "TestW2_AStopStaysInOrder"},
	{"W2 a release before the stop's end", handoverDir + "step.go", `d.end = ""`, "", simulation, "TestW2_TheSeatIsNotReleased"},
	{"W2 a stop outlasts a force", handoverDir + "step.go", "run.stops(&g.view) && g.env.Orders.Force != nil", "false", simulation, "TestW2_AForceOrder"},
	{"W3 the verdict follows an unstored run", handoverDir + "sequence.go", "run := &in.stored.Run", "run := &in.memory.Run", simulation, "TestW3_NoStepJobRunsBefore"},
	{"W3 a deleted Job is created again", handoverDir + "run.go", "r.Created, changed = true, true", "", simulation, "TestW3_AJobThatIsDeleted"},
	{"W3 the first decision runs the Job", handoverDir + "sequencing.go", ` && run.From != "" && `, " && ", simulation, "TestW3_AStepJobRunsOnce"},
	{"W3 a Job that is added later runs", handoverDir + "sequencing.go", ", Finished: wasReady(&g.view, &g.history, move)}", "}", simulation, "TestW3_AStepJobThatIsAddedLater"},
	{"W3 a restart stops the running Job", handoverDir + "sequence.go", "first = run.At", "first = contract.AfterAll", simulation, "TestW3_AReplicaThatRestarts"},
	{"D1 a promotion before the term is stored", handoverDir + "step.go", "stored: &g.stored, asks", "stored: &g.memory, asks", simulation, "TestD1_"},
	{"D2 open by default", handoverDir + "gate.go", `case g.spec.MaxLag == 0 && g.spec.DataCheck == "":`, "case false:", simulation, "TestD2_ByDefault"},
	{"D2 any lag is within maxLag", handoverDir + "gate.go", "lag > g.spec.MaxLag:", "lag > time.Hour:", simulation, "TestD2_ADeadActive"},
	{"D2 an unknown lag is within maxLag", handoverDir + "gate.go", `r.why = "the lag is not known"`, "r.open = true", simulation, "TestD2_AnUnknownLag"},
	{"D2 the check does not count", handoverDir + "gate.go", "&& g.local.lastHealth().DataCheckPassedAt.Before(lastRenewal)", "&& false", simulation, "TestD2_AGroupWithOnlyACheck"},
	{"D2 a planned move turns unplanned", handoverDir + "gate.go", "case planned:", "case false:", simulation, "TestD2_APlannedMoveNever"},
	{"D2 a planned move has no token", handoverDir + "gate.go", "Key: mine.Key, Token: d.Token}", "Key: mine.Key}", simulation, "TestD2_SwitchingThereAndBack"},
	{"D2 an earlier term's token counts", handoverDir + "gate.go", "!found || d.Term != lineage.Term", "!found || lineage.Term == 0", handoverPkg, "TestD2_"},
	{"D2 no gate before a campaign", handoverDir + "data.go", "d.campaign, d.asks = false, ", "d.asks = ", simulation, "TestD2_ByDefault"},
	{"D2 no gate under force", handoverDir + "data.go", "case r.open:", "case r.open || g.forced():", simulation, "TestD2_TheGateHoldsUnderForce"},
	{"D2 a move begins before the promotion", handoverDir + "sequencing.go", "case g.leadsData() || ", "case true || ", simulation, "TestD2_AClusterThatHasYet"},
	{"D2 the loss ends at the last renewal", handoverDir + "gate.go", "g.env.wallAt(gone)", "g.env.wallAt(min(gone, g.renewedAt))", simulation, "TestD2_TheLossOfACutOff"},
	{"D2 a standby that stands still has caught up", handoverDir + "replication.go", "m.follows && s.Offset < own.Offset", "s.Offset < own.Offset", handoverPkg, "TestTheLagMeterFinds"},
	{"D2 a position that was heard has been reached", handoverDir + "replication.go", "if reached && s.At.After", "if s.At.After", simulation, "TestD2_ADeadActive"},
	{"D3 a promotion beside an unfenced primary", handoverDir + "roles.go", "found && p.live() && other.Writable()", "found && false && other.Writable()", simulation, "TestD3_"},
	{"D3 a new process promotes before it has listened", handoverDir + "roles.go", "&& in.anyUnheard() &&", "&& false &&", simulation, "TestD3_"},
	{"D4 a cluster that is rejoining is given the token", handoverDir + "gate.go", " || isPrimary(mine):", ":", handoverPkg, "TestD2_"},
	{"D4 no primary diverges", handoverDir + "lineage.go", "undemoted)):\n\t\tl.Term, l.Diverged = term, true", "undemoted)):\n\t\tl = Lineage{}", simulation, "TestD4_AnOldPrimary"},
	{"D4 a restored mark hides later writes", handoverDir + "lineage.go", "l.Diverged && shown > l.Term || ", "", handoverPkg, "TestD4_"},
	{"D4 a primary with a later term is not marked", handoverDir + "lineage.go", "case leader != nil && shown >= leader.Data.Term && !l.Forced:", "case false:", handoverPkg, "TestD4_"},
	{"D2 the gate trusts a restored store", handoverDir + "gate.go", "term > lineage.Term && !lineage.Rejoining", "term > lineage.Term && false", handoverPkg, "TestD2_"},
	{"O4 two acceptances wait for each other", handoverDir + "requests.go", "cmp.Compare(r.ID, found.ID)", "1", simulation, "TestRareSchedules"},
	{"D4 a token makes no difference", handoverDir + "lineage.go", `(undemoted || l.Lost == cluster || l.Lost == "")`, "true", simulation, "TestD4_APrimaryThatHanded"},
	{"D4 a cluster that has diverged may lead", handoverDir + "gate.go", "whole && !g.memory.Lineage.Diverged", "whole", handoverPkg, "TestD2_"},
	{"D4 a primary of its own is not fenced", handoverDir + "roles.go", "d.Action = contract.Isolate", "d.Action = contract.Follow", simulation, "TestOfTwoPrimaries"},
	{"D4 a promotion under force is forgotten", handoverDir + "lineage.go", "if leads && !afterForce || ", "if leads && (true || afterForce) || ", simulation, "TestD4_AHolderThatReturns"},
	{"D5 the policy gives a free seat away", handoverDir + "data.go", "return r.owner, false", `return "", false`, simulation, "TestD5_TheFirstSeat"},
	{"O4 an order acts on a later attempt", handoverDir + "requests.go", " && r.Attempt == run.Attempt", "", simulation, "TestO4_TwoOrders"},
	{"O4 a request is not stored", handoverDir + "group.go", "	m := g.memory\n", "	m := g.memory\n	m.Request = Request{}\n", simulation, "TestO4_AnOrderOutlasts"},
}
