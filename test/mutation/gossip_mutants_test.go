package mutation

var gossipMutants = []mutant{
	{"S2 the Lease is taken early", "pkg/gossip/leader/elector.go", "e.unchanged >= LeaseDuration:", "e.unchanged >= LeaseDuration/2:", "./pkg/gossip/leader", "TestNeverTwoValidLeaders"},
	{"S2 an old leader's write lands", "pkg/gossip/store/store.go", "case found.claim != w.claim:", "case false:", "./pkg/gossip/store", "TestAnEarlierWriterCannotSave"},
	{"a gated pod counts against its cluster", "pkg/gossip/health/cluster.go", " && !gated(&pod)", "", "./pkg/gossip/health", "TestAPodBehindASchedulingGate"},
	{"a stale sample counts", "pkg/gossip/health/prometheus.go", "} else if stale {", "} else if stale && false {", "./pkg/gossip/health", "TestAStalePrometheusSample"},
}
