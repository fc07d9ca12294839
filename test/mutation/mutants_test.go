package mutation

const (
	voter    = "pkg/core/seat/voter.go"
	holder   = "pkg/core/seat/holder.go"
	campaign = "pkg/core/seat/campaign.go"
	quorum   = "pkg/core/seat/quorum.go"
	state    = "pkg/core/seat/state.go"
	lineage  = "pkg/core/seat/lineage.go"
	leave    = "pkg/core/handover/leave.go"

	seat       = "./pkg/core/seat"
	member     = "./pkg/core/member"
	simulation = "./test/simulation"
)

var mutants = []mutant{
	{"V1 two votes in a term", voter, "op.Term <= v.Term:", "op.Term < v.Term:", seat, "TestV1_ATermGetsOneVote"},
	{"V1 a vote during the hold", voter, "(now < v.expiry || pinned)", "pinned", seat, "TestV1_OnlyTheHolder"},
	{"V1 a vote for an old base", voter, "case op.Base.Term < v.Base.Term:", "case false:", seat, "TestV1_ACandidateMustKnow"},
	{"V2 a new holder during the hold", voter, "term < v.Term || now < v.expiry ||", "term < v.Term ||", seat, "TestV2_ANewHolder"},
	{"V2 a new holder at an old term", voter, "(term < v.Term || now", "(now", seat, "TestV2_ANewHolder"},
	{"V2 no floor", voter, "case same && term < v.Floor:", "case false:", seat, "TestV2_TheOldTerm"},
	{"V2 the term for a floor", voter, "case same && term < v.Floor:", "case same && term < v.Term:", simulation, "TestTrap_WinningAHigherTerm"},
	{"V2 a shorter hold is stored", voter, "v.Hold = max(v.Hold, op.Hold)", "v.Hold = op.Hold", simulation, "TestChangingTheTTL"},
	{"V2 a shorter hold cuts the wait", voter, "max(v.expiry, now.Add(op.Hold)), now", "now.Add(op.Hold), now", seat, "TestV2_AShorterHold"},
	{"V3 anyone releases", voter, "if from != v.Holder || op.Term < v.Floor {", "if op.Term < v.Floor {", seat, "TestV3_"},
	{"V3 an old term releases", voter, "if from != v.Holder || op.Term < v.Floor {", "if from != v.Holder {", seat, "TestV3_"},
	{"V3 a released term renews", voter, "v.Floor, v.Pinned = op.Term+1, false", "v.Pinned = false", seat, "TestV3_"},
	{"V4 a grant names no write", voter, "write = max(write, c.vote.write)", "", seat, "TestV4_"},
	{"V4 a reply does not wait", "pkg/core/member/store.go", "case r.write > m.node.Stored():", "case false:", member, "TestV4_"},
	{"V5 no wait after a start", state, "expiry: now.Add(r.Record.Hold)", "expiry: now", seat, "TestV5_"},
	{"V6 a probe renews", voter, "\tcase op.Probe:\n\t\treturn true\n\t}\n\tif !same", "\t}\n\tif !same", simulation, "TestTrap_AHolderThatSends"},
	{"V6 a probe votes", voter, "\tcase op.Probe:\n\t\treturn true\n\t}\n\tv.Term", "\t}\n\tv.Term", seat, "TestV6_"},
	{"V7 revoking frees the seat", voter, "case op.Kind == Release:", "case true:", simulation, "TestS3_AReplicaThatMisses"},
	{"V8 no limit", voter, "op.Kind == Vote && limit > 0 &&", "false && limit > 0 &&", seat, "TestV8_"},
	{"V9 no limit", voter, "if n.Full() &&", "if false &&", seat, "TestV9_"},

	{"H1 half wins", quorum, "2*yes < size || 2*yes == size && !set.replacedBy(heard)", "2*yes < size", seat, "TestH1_Half"},
	{"H1 a win is used unstored", campaign, "c.settledAt, c.refusedUntil = 0, 0", "n.settle(c, *c.held)", seat, "TestH1_AWinIsNotUsed"},
	{
		"H1 a loser releases", campaign, "\tc.poll = nil\n\tc.restUntil",
		"\tn.send(now, &ballot{claim: c, quorum: c.poll.quorum, op: Op{Kind: Release, Term: c.poll.op.Term}})\n\tc.poll = nil\n\tc.restUntil",
		simulation, "TestTrap_AFailedCandidate",
	},
	{"H2 any voter renews", quorum, "set.count(granted); 2*yes < size", "set.count(granted); yes < min(size, 1)", simulation, "TestM1_"},
	{"H3 validity from the reply", holder, "b.sent.Add(b.ttl), b.sent.Add(b.ttl+b.stop)", "now.Add(b.ttl), now.Add(b.ttl+b.stop)", simulation, "TestTrap_GraceThatGrows"},
	{"H3 a longer stop time at once", holder, "b.sent.Add(b.ttl+b.stop)", "b.sent.Add(b.ttl+c.held.Stop)", simulation, "TestTrap_GraceThatGrows"},
	{"H4 a lapse stops nothing", "pkg/core/handover/verdict.go", "runAll, g.leaseOf(own), g.inherited()", "runAll, nil, g.inherited()", simulation, "TestAFrozenActive"},
	{"H4 a lapsed holder renews", holder, "Probe: now >= c.runUntil && !c.renewNow", "Probe: false", seat, "TestH4_"},
	{"H4 a newer base is ignored", "pkg/core/seat/view.go", "if c.held != nil && superseded(c.held.Base, b) {", "if false {", seat, "TestH4_"},
	{"H5 giving up need not be stored", holder, "c.durable == nil || !c.durable.Leaving ||", "c.durable == nil ||", seat, "TestH5_"},
	{"H5 no confirmation", leave, "g.proof == 0 && g.env.Replicas.Confirmed(g.tenure(), g.write)", "g.proof == 0", simulation, "TestH5_TheSeatWaits"},
	{"H5 an old list of replicas", "pkg/core/member/fellows.go", "f.listed >= write && ", "", member, "TestH5_"},
	{"H5 pods may remain", leave, "stopped := parked && g.report.Stopped", "stopped := parked", simulation, "TestH5_APlannedHandover"},
	{"H5 an old proof", leave, " && g.report.Seq >= g.proof:", ":", simulation, "TestH5_TheSeatWaits"},
	{"L3 an unheard holder allows any seat", "pkg/core/handover/take.go", "other == nil || other.present", "other != nil && other.present", simulation, "TestL3_"},
	{"L3 a lapsing holder does not count", "pkg/core/handover/take.go", "!p.kept && g.env.Now >= p.FreeAt", "!p.kept", simulation, "TestL3_"},

	{"S1 a lapsed Lease votes", "pkg/core/seat/node.go", "n.speaking && now < n.leaseUntil", "n.speaking", seat, "TestS1_"},
	{"S2 the Lease is taken early", "pkg/gossip/leader/elector.go", "e.unchanged >= LeaseDuration:", "e.unchanged >= LeaseDuration/2:", "./pkg/gossip/leader", "TestNeverTwoValidSpeakers"},
	{"S2 an old speaker's write lands", "pkg/gossip/store/store.go", "case found.claim != t.claim:", "case false:", "./pkg/gossip/store", "TestAnEarlierWriterCannotSave"},
	{"S3 only the speaker renews", holder, "if c.durable == nil || c.held.Pin ==", "if !n.speaking || c.durable == nil || c.held.Pin ==", simulation, "TestS3_TheActiveRunsOn"},
	{"S4 a loan counts from its arrival", holder, "\tfor _, l := range loans {", "\tasked = max(asked, n.nextRound.Add(-Round))\n\tfor _, l := range loans {", simulation, "TestTrap_ValidityThatArrivesLate"},
	{"S4 a loan counts in full", "pkg/clock/clock.go", "d -= d / 50", "d -= 0", seat, "TestS4_"},
	{"S4 a loan for another tenure", holder, " && l.Since == c.durable.Base.Since", "", seat, "TestS4_"},

	{"C1 no joint term", campaign, "return joint", "return Sets(wanted)", simulation, "TestTrap_ShrinkingTheVoters"},
	{"C2 no wait", holder, "c.settledAt = now.Add(b.longestHold)", "c.settledAt = now", simulation, "TestC2_"},
	{
		"C3 a new store is the old voter", quorum, "if slices.Contains(granted, m) {",
		"if slices.ContainsFunc(granted, func(g Member) bool { return g.Name() == m.Name() }) {", simulation, "TestTrap_AStaleHolder",
	},
	{"C3 for any candidate", "pkg/core/seat/ballot.go", "if now < b.claim.runUntil {", "if now > 0 {", seat, "TestC3_"},
	{"C4 a majority is enough", "pkg/core/seat/ballot.go", " && b.everyone.unanimous(b.granted)", "", seat, "TestC4_TheFirstTerm"},
	{"C4 earlier tries are forgotten", voter, "v.Tried = op.Sets", `v.Tried = ""`, seat, "TestC4_AFirstVote"},
	{"C5 a snapshot goes unnoticed", lineage, " || seen.Member == n.self && n.behind(seen.Mark)", "", simulation, "TestC5_ARestoredWitness"},
	{"C5 counts without runs", lineage, "n.behind(seen.Mark)", "seen.Mark.Writes > n.issued", seat, "TestC5_AStoreThatWentBack"},
	{"C5 a retired id returns", lineage, "seen.retired(n.self) || ", "", seat, "TestC5_AStoreThatWentBack"},
	{"C5 a copy keeps its id", state, "s.UID == uid && s.Self.Name() == name", "s.Self.Name() == name", seat, "TestC5_AStoreThatWentBack"},
	{"C5 a lost term goes unnoticed", lineage, "b.Term > c.held.Base.Term {", "false {", simulation, "TestC5_AHolderNotices"},
	{"C5 a watch that is behind is trusted", state, "n.unseen%patience == 0", "n.unseen < -patience", simulation, "TestC5_ASpeakerNoticesARestore"},
	{"C5 no warm-up", voter, "if now < n.warmUntil && (", "if false && (", seat, "TestC5_AStartingVoter"},

	{"P1 a pin is not kept", voter, "v.Pinned = op.Pin || v.Pinned && same && term == v.Base.Term", "v.Pinned = false", simulation, "TestP1_ForceTakesAPinnedSeat"},
	{"P1 a late renewal unpins", voter, " || v.Pinned && same && term == v.Base.Term", "", seat, "TestP1_"},
	{"P1 a pinned seat is voted on", voter, "pinned := v.Pinned &&", "pinned := false &&", seat, "TestP1_"},
	{"P1 the verdict goes before the pin is granted", "pkg/core/handover/verdict.go", "p.Holding.Pin == seat.PinGranted ||", "p.Holding.Pin != seat.Unpinned ||", simulation, "TestP1_ADeletionThatNoQuorum"},
	{"P2 a pin outlasts a new lease", "pkg/guard/state.go", "s.Disarmed && (behind || a.Claim == s.Claim)", "s.Disarmed", simulation, "TestP2_AGuardIsArmedAgain"},
	{"P3 a removal needs no quorum", holder, "&& b.quorum.half(append(slices.Clip(b.granted), n.self))", "&& len(slices.Clip(b.granted)) >= 0", simulation, "TestP3_ARemovalThatNoQuorum"},
	{"P4 any cluster takes a pinned seat", voter, "from.Name() != v.Holder.Name()", "false", seat, "TestP1_"},

	{"force outlives its speaker unstored", "pkg/core/member/store.go", "return d.Action == order.Force &&", "return false && d.Action == order.Force &&", simulation, "TestForce"},
	{"hold without drift", "pkg/core/seat/message.go", " + (ttl+stop)/50", "", simulation, "TestTrap_Drift"},
	{"cron without the unknown span", "pkg/core/handover/verdict.go", "v.UnknownUntil = time.Unix(until, 0)", "", simulation, "TestACronSlotThatACutOff"},
	{"cron trusts a forgotten report", "pkg/core/handover/history.go", "return m.At + int64(clockSlack/time.Second)", "return 0", simulation, "TestACronSlotDoesNotRunAgain"},
}
