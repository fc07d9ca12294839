package mutation

func init() {
	const (
		facts    = "pkg/core/handover/progress.go"
		advice   = "pkg/core/handover/advice.go"
		verdicts = "pkg/core/handover/verdict.go"
		progress = "pkg/core/member/progress.go"
		orders   = "pkg/core/member/orders.go"

		takesBack = "TestAHolderThatCannotStopTakesTheGroupBack"
	)
	mutants = append(mutants, []mutant{
		{"H8 a holder that cannot stop stays stopping", leave, `h.Order != "" && g.env.Orders.Force == nil`, "false", simulation, takesBack},
		{"H8 the old validity is kept", campaign, "if c.held == nil || b.retake {", "if b.retake {\n\t\tbase.Since, c.held.Leaving = base.Term, false\n\t} else if c.held == nil {", seat, "TestH8_ALeavingHolder"},
		{"H8 half is enough", "pkg/core/seat/ballot.go", "if b.retake {", "if false {", seat, "TestH8_Half"},
		{"H8 the holder leaves again", advice, "g.memory.Handover.abandoned(d.ID)", "false", simulation, "TestAHolderThatCannotStopLeavesOnlyOnce"},

		{"O1 an order is gossiped unstored", "pkg/core/member/step.go", "(m.ordersUnpublished || m.publishAll) {", "(m.ordersUnsaved || m.ordersUnpublished) {\n\t\tm.storedOrders = m.book.All()", member, "TestO1_"},
		{"O1 a deposed speaker keeps an unstored order", "pkg/core/member/store.go", "return !m.receipts.Anywhere(d)", "return false", simulation, "TestAnOrderThatWasNeverStored"},
		{"O2 a failed order stays in effect", progress, "res.Phase == order.Failed && d.ID == r.ID && !d.Ended", "false", simulation, takesBack},
		{"O2 a switch fails unconfirmed", progress, "!own), d); len(awaited) > 0", "!own), d); len(awaited) < 0", simulation, "TestASwitchFailsOnlyOnce"},
		{"O2 a switch fails while its target starts", progress, `res := g.Arrival(r.Cluster); res.Phase != "" {`, "res := g.Arrival(r.Cluster); res.Phase == order.Done {", simulation, "TestASwitchThatTakesOver"},
		{"O2 a switch is done before its target is ready", facts, "s.Phase == Active && s.Base.Since == p.Base.Since && wasReady", "i >= 0 || wasReady", simulation, "TestASwitchWhoseTarget"},
		{"O2 a drain overlooks a handover to its cluster", facts, "(h.To == cluster || ", "(", simulation, "TestADrainWaits"},
		{"O2 a switch overrules a drain", advice, " && !slices.Contains(g.env.Orders.Drained, s.Cluster)", "", simulation, "TestADrainWaits"},
		{"O2 a pause is done with too few voters", progress, "2*len(m.unconfirmed(voters, directives...)) > len(voters)", "false", simulation, "TestAPauseIsDoneOnly"},
		{"O2 a resume that loses is done", progress, "if d.Ended == (r.Action == order.Pause) {", "if d.Ended && r.Action == order.Pause {", simulation, "TestAResumeThatLoses"},
		{"O2 a park is done unheard", facts, "case !live && (!heard || g.spec.lists(cluster)):", "case !live:\n\t\treturn order.Result{Phase: order.Done}\n\tcase false:", simulation, "TestAParkIsDone"},
		{"O2 a reset is done unheard", progress, "g.Unrefilled(); len(holders) > 0", "g.Unrefilled(); false", simulation, "TestAResetIsDone"},
		{"O3 a resume ends only a force that it knows", orders, "if m.book.Room(ended) == nil {", `if subject.Action != order.Force || ended.Cluster != "" {`, simulation, "TestAResumeEndsAForce"},

		{"P4 a pin goes with its store", verdicts, "g.pinnedSeat = new(g.mine)", "", simulation, "TestP4_AnActivesStore"},
		{"an order is vetted before the first step", "pkg/core/handover/order.go", "if !g.Stepped() {", "if r.Action == order.Force {", member, "TestAnOrderIsRefusedBefore"},
		{"a stale sample counts", "pkg/gossip/health/prometheus.go", "} else if stale {", "} else if stale && false {", "./pkg/gossip/health", "TestAStalePrometheusSample"},
	}...)
}
