package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
)

// The keys of a member's gossip. Unknown keys are ignored.
const (
	groupPrefix    = "group/"
	ordersKey      = "orders"
	fleetKey       = "fleet"
	diagnosticsKey = "vitals"
)

// outbox is the gossip that waits to be encoded, which for a large group takes too long to do under mu.
type outbox struct {
	// whole says that this replaces all of the member's gossip.
	whole bool
	// groups are by key, and nil withdraws one.
	groups map[string]*handover.State
	// Each of the rest is zero if it has not changed.
	orders      member.Orders
	diagnostics *member.Diagnostics
	digest      string
}

// fillOutbox adds a step's gossip to the outbox. It needs mu.
func (e *engine) fillOutbox(now clock.Time, w member.Work) {
	if w.Republish {
		e.outbox = outbox{whole: true}
	}
	o := &e.outbox
	if e.member.DiagnosticsDue(now) {
		if d, changed := e.member.UpdateDiagnostics(now, e.mesh.CertificateExpiry(), e.links()); changed || o.whole || !e.published[diagnosticsKey] {
			o.diagnostics = &d
		}
	}
	if w.Orders != nil {
		o.orders = w.Orders
	}
	o.digest = cmp.Or(w.FleetDigest, o.digest)
	for _, a := range w.Publish {
		if o.groups == nil {
			o.groups = make(map[string]*handover.State, len(w.Publish))
		}
		o.groups[a.Key] = a.State
	}
	if o.forEveryone() || o.groups != nil || o.diagnostics != nil {
		e.jobs.add(gossipJob)
	}
}

// forEveryone reports whether every member needs this gossip at once, and not only those that share a group.
func (o outbox) forEveryone() bool { return o.whole || o.orders != nil || o.digest != "" }

func (e *engine) links() member.Links {
	reach := e.mesh.Reachability()
	return func(name string) (bool, string) { return reach[name].OK, reach[name].Err }
}

// flushOutbox hands the outbox to the mesh, unless the leadership changes while it is encoded.
func (e *engine) flushOutbox(context.Context, string) time.Duration {
	e.mu.Lock()
	out, claims := e.outbox, e.claims
	e.outbox = outbox{}
	e.mu.Unlock()

	batch, err := out.encode()
	e.mu.Lock()
	if e.member.Leading() && e.claims == claims && (out.whole || len(batch) > 0) {
		err = errors.Join(err, e.publish(out, batch))
	}
	e.mu.Unlock()
	if err != nil {
		e.log.Error("cannot gossip all of this member's state", "error", err)
	}
	return 0
}

func (o outbox) encode() (batch map[string][]byte, failed error) {
	batch = make(map[string][]byte, len(o.groups))
	put := func(key string) func([]byte, error) {
		return func(value []byte, err error) { batch[key], failed = value, errors.Join(failed, err) }
	}
	for key, state := range o.groups {
		if batch[groupPrefix+key] = nil; state != nil {
			put(groupPrefix + key)(member.Encode(*state))
		}
	}
	if o.orders != nil {
		put(ordersKey)(member.Encode(o.orders))
	}
	if o.diagnostics != nil {
		put(diagnosticsKey)(member.Encode(*o.diagnostics))
	}
	if o.digest != "" {
		batch[fleetKey] = []byte(o.digest)
	}
	return batch, failed
}

// publish needs mu. Past a limit it leaves out the longest lists of workloads, so that the other groups are still heard.
func (e *engine) publish(out outbox, batch map[string][]byte) error {
	urgent := e.member.Partners()
	if out.forEveryone() {
		urgent = nil
	}
	if out.whole {
		for key := range e.published {
			if _, kept := batch[key]; !kept {
				batch[key] = nil
			}
		}
	}
	refused := e.mesh.Publish(batch, urgent)
	if refused != nil {
		if err := out.shorten(batch, func() error { return e.mesh.Publish(batch, urgent) }); err != nil {
			return err
		}
	}
	for key, value := range batch {
		if e.published[key] = true; value == nil {
			delete(e.published, key)
		}
	}
	return refused
}

// shorten takes the lists of workloads out of a batch, the longest first, until it can be sent.
func (o outbox) shorten(batch map[string][]byte, send func() error) error {
	var keys []string
	for key, state := range o.groups {
		if state != nil {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return len(batch[groupPrefix+b]) - len(batch[groupPrefix+a]) })
	for done := 0; ; {
		next := min(2*done+1, len(keys))
		for _, key := range keys[done:next] {
			value, err := member.Encode(o.groups[key].WithoutWorkloads())
			if err != nil {
				return err
			}
			batch[groupPrefix+key] = value
		}
		err := send()
		if done = next; err == nil || done == len(keys) {
			return err
		}
	}
}

// onState takes the keys of another member's gossip that have changed. A nil value is a withdrawn key.
func (e *engine) onState(from string, changed map[string][]byte) {
	var heard []member.Heard
	var orders member.Orders
	var diagnostics *member.Diagnostics
	var failed error
	for key, value := range changed {
		var err error
		switch group, isGroup := strings.CutPrefix(key, groupPrefix); {
		case isGroup && value == nil:
			heard = append(heard, member.Heard{From: from, Key: group})
		case isGroup:
			var state handover.State
			if state, err = member.Decode[handover.State](value); err == nil {
				heard = append(heard, member.Heard{From: from, Key: group, State: &state})
			}
		case key == ordersKey && value != nil:
			orders, err = member.Decode[member.Orders](value)
		case key == diagnosticsKey && value != nil:
			var v member.Diagnostics
			if v, err = member.Decode[member.Diagnostics](value); err == nil {
				diagnostics = &v
			}
		}
		failed = errors.Join(failed, err)
	}
	e.update(func(clock.Time) {
		if failed != nil {
			e.refuse(from, failed)
		}
		if digest, ok := changed[fleetKey]; ok {
			e.member.HearFleetDigest(from, string(digest))
		}
		if diagnostics != nil {
			e.member.HearDiagnostics(from, *diagnostics)
		}
		e.member.HearOrders(from, orders)
		for _, h := range heard {
			e.member.Hear(h)
		}
	})
}
