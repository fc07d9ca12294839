package simulation

import (
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// network is what lies between the nodes.
type network struct {
	// cut counts the faults that block each direction, and lag delays it.
	cut [maxNodes][maxNodes]int8
	lag [maxNodes][maxNodes]time.Duration
	linkFaults
	// intercept, if set, sees each call as it leaves and as its reply does. It
	// returns a further delay, or never.
	intercept func(c *call) time.Duration
}

// linkFaults disturb messages at random.
type linkFaults struct {
	// loss and duplication are in percent.
	loss, duplication int
	// jitter is the longest extra delay, which also reorders.
	jitter time.Duration
}

func (w *world) open(from, to *node) bool { return w.cut[from.index][to.index] == 0 }

// transit returns how long a message takes, or never.
func (w *world) transit(from, to *node) time.Duration {
	if !w.open(from, to) || w.chance(w.loss) {
		return never
	}
	d := w.between(ms, 20*ms) + w.lag[from.index][to.index]
	if w.jitter > 0 && w.chance(50) {
		d += w.between(0, w.jitter)
	}
	return d
}

// call is a request to a voter, and then its reply.
type call struct {
	from, to *replica
	out      *seat.Outgoing
	reply    seat.Reply
	answered bool
	token    uint64
}

// call sends a request, and reports whether the replica's own voter took it in.
func (r *replica) call(out *seat.Outgoing) bool {
	c := &call{from: r, to: r.w.site(out.To).leader(), out: out}
	if c.to == r {
		return c.deliver()
	}
	if c.to != nil {
		c.travel(r.node, c.to.node)
	}
	r.countDownToCrash()
	return false
}

func (c *call) travel(from, to *node) {
	w := c.from.w
	var extra time.Duration
	if w.intercept != nil {
		if extra = w.intercept(c); extra == never {
			return
		}
	}
	if d := w.transit(from, to); d != never {
		w.queue.push(w.now+d+extra, c)
	}
	if w.chance(w.duplication) {
		w.queue.push(w.now+w.between(ms, 8*second)+extra, new(*c))
	}
}

func (c *call) handle() {
	if c.answered && c.from.ready(c) {
		c.finish()
		c.from.step()
	} else if !c.answered && c.to.ready(c) && c.deliver() {
		c.to.step()
	}
}

func (c *call) deliver() bool {
	r, request := c.to, c.out.Request
	if r.w.encodeAll {
		request = roundTrip(r.w, request)
	}
	c.token = r.w.unique()
	if r.Handle(r.now(), c.from.site.name, request, c.token) != nil {
		return false
	}
	r.calls = append(r.calls, c)
	r.w.check.handled(c)
	return true
}

// reply sends a reply, and reports whether it was to the replica itself.
func (r *replica) reply(reply *member.Reply) bool {
	for i, c := range r.calls {
		if c.token != reply.Token {
			continue
		}
		last := len(r.calls) - 1
		r.calls[i], r.calls = r.calls[last], r.calls[:last]
		c.reply, c.answered = reply.Reply, true
		if r.w.encodeAll {
			c.reply = roundTrip(r.w, c.reply)
		}
		r.w.check.answered(c)
		if c.from == r {
			c.finish()
			return true
		}
		c.travel(r.node, c.from.node)
		r.countDownToCrash()
		break
	}
	return false
}

func (c *call) finish() {
	if err := c.from.Replied(c.from.now(), *c.out, c.reply); err != nil {
		c.from.w.check.fail("%s refused a reply: %v", c.from.name, err)
	}
}

// exchange is a SyncMessage to the cluster's other replica, and then its answer.
type exchange struct {
	from, to    *replica
	asked       clock.Time
	ask, answer member.SyncMessage
	answered    bool
}

func (r *replica) syncReplicas() {
	to := r.node.otherNode().replica
	for _, other := range r.others {
		if to != nil && other.Name == to.name {
			x := &exchange{from: r, to: to, asked: r.now(), ask: roundTrip(r.w, r.SyncRequest(r.now()))}
			x.travel(r.node, to.node)
		}
	}
}

func (x *exchange) travel(from, to *node) {
	w := x.from.w
	if d := w.transit(from, to); d != never {
		w.queue.push(w.now+d, x)
	}
}

func (x *exchange) handle() {
	if x.answered && x.from.ready(x) {
		x.from.SyncReplied(x.asked, x.ask, x.answer)
		x.from.step()
	} else if !x.answered && x.to.ready(x) {
		x.answer, x.answered = roundTrip(x.to.w, x.to.HandleSync(x.to.now(), x.ask)), true
		x.travel(x.to.node, x.from.node)
		x.to.step()
	}
}

// roundTrip passes a message through its encoding, if encodeAll is set.
func roundTrip[T member.Message](w *world, message T) T {
	if !w.encodeAll {
		return message
	}
	data, err := member.Encode(message)
	if err == nil {
		message, err = member.Decode[T](data)
	}
	if err != nil {
		w.check.fail("a member cannot read what another wrote: %v: %s", err, data)
	}
	return message
}
