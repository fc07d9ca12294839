/*
 * One seat under the vote and lease rules. README.md says what is abstracted.
 *
 * There are no channels. A request that a member may ever have sent can reach
 * any voter at any later step, any number of times or never. A reply that would
 * help its receiver arrives at once; losing it is the same as not acting on it.
 */

/* The two sets of voters. A term's sets are one of them, or both. */
#define PAIR 1 /* members 0 and 1 */
#define TRIO 2 /* members 0, 1 and 2 */
#define BOTH 3

/*
 * Given with -D:
 *   START       the set of term 1
 *   CHANGE      1 if a holder may want either set, at any time
 *   CANDIDATES  the members that campaign, as a bit mask
 *   TERMS       the highest term, at most 6
 *   TTL         ticks from sending a renewal until the holder's pods are gone, 1 or 2
 *   KEEP        1 if nobody releases, which finds most counterexamples sooner
 *   BROKEN      one of the rules below, to remove it, or 0
 *   GOAL        one of the goals below, to assert that it is never reached, or 0
 */
#define MEMBERS (2 + (START == TRIO || CHANGE))
#define HOLD    TTL
#define FIRST   0 /* holds term 1; no rule ties a candidate to the voter of the same number */
#define NOBODY  3

/*
 * A vote for a campaign that never wins makes a voter refuse more, with one
 * exception: it can lower the floor that a later vote for the same candidate
 * would have set. So a search may leave such campaigns out, if it gives each new
 * holder the lowest floor that they could have. The searches of a change do.
 */
#define LOSERS (!CHANGE)

#define V1_TERM     1
#define V1_BASE     2
#define V1_EXPIRY   3
#define V2_FLOOR    4
#define V2_TERM     5
#define V3_FLOOR    6
#define V4          7
#define V5          8
#define H1_MAJORITY 9
#define H2          10
#define H3          11
#define H5          12
#define C1          13
#define C2_MAJORITY 14
#define C2_WAIT     15

#define WITHOUT(rule)         (BROKEN == rule)
#define RULE(rule, condition) (WITHOUT(rule) || (condition))

/* Goals, which are tested whenever member c begins to run on term t. */
#define TAKEOVER (c != FIRST && member[FIRST].released == 0)
#define HANDOVER (c != FIRST && member[FIRST].released != 0)
#define CHANGED  (terms[t].sets == BOTH - START)
#define TAKEOVER_AFTER_CHANGE (TAKEOVER && CHANGED && terms[t - 1].sets == BOTH - START && terms[t - 1].winner == FIRST)

#define BIT(m)            (1 << (m))
#define TWO_OF_TRIO(m)    (((m) & ((m) - 1)) != 0)
#define MAJORITY(m, sets) ((!((sets) & PAIR) || ((m) & 3) == 3) && (!((sets) & TRIO) || TWO_OF_TRIO(m)))
#define HALF(m, sets)     ((!((sets) & PAIR) || ((m) & 3) != 0) && (!((sets) & TRIO) || TWO_OF_TRIO(m)))

typedef Voter {
	unsigned term : 3;
	unsigned holder : 2;
	unsigned floor : 3;
	unsigned base : 3;
	unsigned hold : 2;
	unsigned left : 2 /* until expiry; the only field that is not stored */
}

typedef Holder {
	unsigned won : 3;      /* the highest term that it won */
	unsigned released : 3; /* it gave up every term up to this one */

	unsigned bid : 3;      /* the open campaign: its term, */
	unsigned bidBase : 3;
	unsigned bidSets : 2;
	unsigned votes : 3;    /* and who granted it */

	unsigned joined : 3;   /* C2: who granted a renewal of won, if that has both sets */
	unsigned wait : 2
}

typedef Term {
	unsigned winner : 2;
	unsigned sets : 2;  /* 0 until it is won */
	unsigned grants : 6 /* who granted a renewal of it in this tick, and above them, in the last */
}

Voter voter[3];
Holder member[3];
Term terms[7];

bool cut; /* a campaign has lost, and the search ends here */

/* Scratch, which is 0 between steps. */
byte t, b, s;
hidden byte i;

/* These give the assertions names. */
hidden byte one_winner_per_term, one_runner, goal_not_reached;

#define V voter[v]
#define M member[c]

#define WON(n)      (terms[n].sets != 0)
#define WON_BY_C(n) (WON(n) && terms[n].winner == c)
#define HOLDS       (M.won > M.released)
#define CONFIRMED   (MAJORITY(M.joined, BOTH) || WITHOUT(C2_MAJORITY) && HALF(M.joined, BOTH))

#define GRANTS_VOTE(n, from) (n <= TERMS \
	&& (n > V.term || WITHOUT(V1_TERM) && n == V.term) \
	&& RULE(V1_BASE, from >= V.base) \
	&& RULE(V1_EXPIRY, V.holder == c || V.left == 0))

#define GRANTS_RENEWAL(n) (V.holder == c \
	-> RULE(V2_FLOOR, n >= V.floor) \
	:  RULE(V2_TERM, n >= V.term) && V.left == 0)

/* Sets x to any term that passes the test, and blocks if none does. */
#define PICK(x, test) if \
	:: test(1) -> x = 1 :: test(2) -> x = 2 :: test(3) -> x = 3 \
	:: test(4) -> x = 4 :: test(5) -> x = 5 :: test(6) -> x = 6 fi

/* V1 */
inline vote() {
	if
	:: V.holder != c -> V.holder = c; V.floor = (LOSERS -> t : V.term + 1); V.hold = 0
	:: else
	fi;
	V.term = t
}

/* V2 */
inline renew() {
	V.holder = c;
	V.floor = t;
	V.term = (t > V.term -> t : V.term);
	V.base = t;
	V.hold = HOLD;
	V.left = HOLD
}

/* Voters only get stricter, so a campaign that too few can still grant is over. */
#define MAY_GRANT(x) ((voter[x].term < member[i].bid + WITHOUT(V1_TERM) && RULE(V1_BASE, voter[x].base <= member[i].bidBase)) << x)
#define NEEDS(m)     (m.bidSets | terms[m.bidBase].sets)
#define WINS(m, sets) (MAJORITY(m, sets) || WITHOUT(H1_MAJORITY) && HALF(m, sets))

inline end_step() {
	for (i : 0 .. MEMBERS - 1) {
		if
		:: member[i].bid ->
			b = member[i].votes | MAY_GRANT(0) | MAY_GRANT(1) | MAY_GRANT(2);
			s = NEEDS(member[i]);
			if
			:: !WINS(b, s) ->
				cut = !LOSERS;
				member[i].bid = 0; member[i].bidBase = 0; member[i].bidSets = 0; member[i].votes = 0
			:: else
			fi
		:: else
		fi
	}
	t = 0; b = 0; s = 0
}

/* H1 */
inline count_vote() {
	M.votes = M.votes | BIT(v);
	s = NEEDS(M);
	if
	:: WINS(M.votes, s) ->
		one_winner_per_term = !WON(t);
		assert(one_winner_per_term);
		terms[t].winner = c;
		terms[t].sets = M.bidSets;
		M.won = t;
		M.bid = 0; M.bidBase = 0; M.bidSets = 0; M.votes = 0;
		M.joined = 0; M.wait = 0
	:: else
	fi
}

/*
 * H2, H3. The winner of a term runs while enough grants of it are under TTL old.
 * No holder gets more: it needs them from one renewal, and counts from sending that.
 */
#define GRANTORS(n) ((terms[n].grants | terms[n].grants >> 3) & 7)
#define RUNS(n)     (GRANTORS(n) && RULE(H2, HALF(GRANTORS(n), terms[n].sets)))

inline count_grant() {
	if
	:: t > M.released -> terms[t].grants = terms[t].grants & ~(8 << v) | BIT(v)
	:: else
	fi;
	if
	:: RUNS(t) ->
		for (i : 1 .. TERMS) {
			one_runner = (terms[i].winner == c || !RUNS(i));
			assert(one_runner)
		}
		goal_not_reached = !(GOAL);
		assert(goal_not_reached)
	:: else
	fi
}

/* C2 */
inline count_joined() {
	if
	:: t == M.won && HOLDS && terms[t].sets == BOTH && !CONFIRMED ->
		M.joined = M.joined | BIT(v);
		if
		:: CONFIRMED -> M.joined = 7; M.wait = (WITHOUT(C2_WAIT) -> 0 : HOLD)
		:: else
		fi
	:: else
	fi
}

/* Everything that candidate c can send, arriving at voter v. */
proctype link(byte c, v) provided (!cut) {
	do
	/* A vote whose reply is lost or late. The next case covers it if c has no campaign to lose. */
#define STRAY_VOTE(n) (LOSERS && (M.bid || n <= M.won) && GRANTS_VOTE(n, TERMS))
	:: atomic { PICK(t, STRAY_VOTE); d_step { vote(); end_step() } }

	/* The first vote of a campaign, from any base that the candidate might know. */
#define NEW_BID(n) ((LOSERS || !M.bid) && n > M.won && n > V.base && n > 1 && GRANTS_VOTE(n, TERMS))
#define BASE(n)    (n >= M.won && n < t && WON(n) && GRANTS_VOTE(t, n))
	:: atomic {
		PICK(t, NEW_BID);
		PICK(b, BASE);
		if
		:: s = terms[b].sets
		:: CHANGE && HOLDS && b == M.won ->
			if
			:: s = BOTH /* C1 */
			:: WITHOUT(C1) || CONFIRMED && M.wait == 0 -> if :: s = PAIR :: s = TRIO fi /* C2 */
			fi
		fi;
		d_step {
			M.bid = t; M.bidBase = b; M.bidSets = s; M.votes = 0;
			vote(); count_vote(); end_step()
		}
	}

	/* A further vote. */
	:: d_step { M.bid && GRANTS_VOTE(M.bid, M.bidBase) -> t = M.bid; vote(); count_vote(); end_step() }

	/* A renewal of any term that c ever won, which V4 stores before it replies. */
#define RENEWAL(n) (WON_BY_C(n) && GRANTS_RENEWAL(n))
	:: atomic {
		PICK(t, RENEWAL);
		if
		:: d_step { renew(); count_grant(); count_joined(); end_step() }
		:: d_step { WITHOUT(V4) -> count_grant(); end_step() }
		fi
	}

	/* V3 */
#define RELEASE(n) (n <= M.released && WON_BY_C(n) && V.holder == c && RULE(V3_FLOOR, n >= V.floor))
	:: atomic { PICK(t, RELEASE); d_step { V.floor = t + 1; V.hold = 0; V.left = 0; t = 0 } }

	/* H5: it gives its terms up. One link stands for the member. */
	:: d_step {
		v == 0 && !KEEP && HOLDS ->
		M.released = M.won;
		M.joined = 0; M.wait = 0;
		for (i : 1 .. TERMS) {
			if
			:: terms[i].winner == c && !WITHOUT(H5) -> terms[i].grants = 0
			:: else
			fi
		}
		skip
	}

	/*
	 * V5: the voter restarts. One link stands for the voter. A restart after expiry
	 * only makes it refuse more, so the larger searches leave that out.
	 */
	:: d_step { c == FIRST && (V.left || MEMBERS == 2) -> V.left = (WITHOUT(V5) -> 0 : V.hold) }
	od
}

#define TICK(x) x = (x > 0 -> x - 1 : 0)

init {
	atomic {
		terms[1].winner = FIRST;
		terms[1].sets = START;
		member[FIRST].won = 1;
		for (s : 0 .. MEMBERS - 1) {
			if
			:: s < 2 || START == TRIO ->
				voter[s].term = 1; voter[s].holder = FIRST; voter[s].floor = 1; voter[s].base = 1; voter[s].hold = HOLD
			:: else -> voter[s].holder = NOBODY
			fi;
			for (b : 0 .. MEMBERS - 1) {
				if
				:: CANDIDATES & BIT(b) -> run link(b, s)
				:: else
				fi
			}
		}
		s = 0; b = 0
	}
	do
	:: d_step {
		!cut ->
		assert(t == 0); /* No step has blocked half-way. */
		for (i : 0 .. MEMBERS - 1) {
			TICK(voter[i].left);
			TICK(member[i].wait)
		}
		for (i : 1 .. TERMS) {
			terms[i].grants = (TTL + WITHOUT(H3) > 1 -> (terms[i].grants & 7) << 3 : 0)
		}
		skip
	}
	od
}
