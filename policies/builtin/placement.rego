package builtin

# METADATA
# description: Every cluster, the best first. They are ordered by tier, then by fewest failures, then by preference.
# entrypoint: true
ranking := [{"cluster": row[3], "eligible": row[0] < 9, "reason": row[4]} | some row in sort(rows)]

# The names of the clusters that may hold a seat, the best first.
eligible := [rank.cluster | some rank in ranking; rank.eligible]

# The first maxActive of them should hold the seats.
active := array.slice(eligible, 0, input.group.maxActive)

rows contains [tier, failures, i, c.name, reason] if {
	some i, c in input.clusters
	[tier, failures, reason] := standing(i, c)
}

# The first line that applies gives a cluster its tier. Tier 9 is not eligible.
standing(i, c) := [9, 0, $"stopped by policy: {min(data.baton.stop)}"] if {
	count(data.baton.stop) > 0
} else := [9, 0, $"excluded by policy: {min(data.baton.excluded[c.name])}"] if {
	count(data.baton.excluded[c.name]) > 0
} else := [9, 0, "not heard from"] if {
	not c.live
} else := [9, 0, $"takes over only by order: {min(data.baton.manual)}"] if {
	count(data.baton.manual) > 0
	input.group.decided
	not c.active
	not held_last(c)
} else := [0, 0, "already runs the group's workloads"] if {
	not input.group.decided
	c.running > 0
} else := [1, 0, "active and healthy"] if {
	c.active
	c.unhealthy == []
} else := [5, 0, $"stays active only while no other cluster is fit: {c.unhealthy[0]}"] if {
	c.active
} else := [8, c.failures, $"a last resort, as it is unhealthy: {c.unhealthy[0]}"] if {
	c.unhealthy != []
} else := [7, c.failures, $"a last resort, as it is unfit: {c.unfit[0]}"] if {
	c.unfit != []
	c.rehearsal == "Failed"
} else := [6, c.failures, $"a last resort, as it is unfit: {c.unfit[0]}"] if {
	c.unfit != []
} else := fit_standing(i, c)

# This is the standing of a cluster that is fit and not active.
fit_standing(i, c) := [4, c.failures, "fit, but lost the group to ill health not long ago"] if {
	c.failures > 0
} else := [1, 0, $"preferred, and fit for the failback period of {input.group.failbackAfter}s"] if {
	input.group.failbackAfter > 0
	c.fitFor >= input.group.failbackAfter
	i < least_preferred_active
} else := [3, 0, "fit, but another standby has passed its rehearsal"] if {
	some_standby_passed
	object.get(c, "rehearsal", "Unknown") != "Passed"
} else := [2, 0, $"fit, and number {i + 1} in order of preference"]

some_standby_passed if {
	some c in input.clusters
	c.live
	c.rehearsal == "Passed"
}

least_preferred_active := max([i | some i, c in input.clusters; c.active])

# Under manual failover, a cluster whose lease lapsed may take its own seat again.
held_last(c) if {
	moves := [move | some move in input.history; c.name in {move.from, move.to}]
	moves[0].to == c.name
}
