package simulation

import "time"

type handler interface{ handle() }

type action func()

func (a action) handle() { a() }

type event struct {
	at time.Duration
	do handler
}

// queue is a binary heap. container/heap would allocate for each event, and
// most of a run's time would go there.
type queue struct{ events []event }

func (q *queue) push(at time.Duration, do handler) {
	q.events = append(q.events, event{})
	events := q.events
	i := len(events) - 1
	for ; i > 0 && at < events[(i-1)/2].at; i = (i - 1) / 2 {
		events[i] = events[(i-1)/2]
	}
	events[i] = event{at, do}
}

func (q *queue) pop() event {
	n := len(q.events) - 1
	events := q.events
	first, last := events[0], events[n]
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && events[child+1].at < events[child].at {
			child++
		}
		if last.at <= events[child].at {
			break
		}
		events[i], i = events[child], child
	}
	events[i], q.events = last, events[:n]
	return first
}

// timer fires once at the time last set. Putting it off adds nothing to the queue.
type timer struct {
	w    *world
	fire func()
	// Each is zero for none.
	due, queued time.Duration
}

func (t *timer) set(at time.Duration) {
	t.due = max(at, t.w.now, 1)
	if t.queued == 0 || t.due < t.queued {
		t.queued = t.due
		t.w.queue.push(t.due, t)
	}
}

// soon sets the timer unless it is due earlier.
func (t *timer) soon(at time.Duration) {
	if t.due == 0 || at < t.due {
		t.set(at)
	}
}

func (t *timer) handle() {
	if t.queued != t.w.now {
		return
	}
	switch t.queued = 0; {
	case t.due > t.w.now:
		t.set(t.due)
	case t.due != 0:
		t.due = 0
		t.fire()
	}
}
