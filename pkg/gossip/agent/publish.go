package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/gossip/status"
)

// outbox is the gossip that waits to be encoded, which for a large group takes too long to do under mu.
type outbox struct {
	// anew says that this is the whole of it.
	anew bool
	// groups are by key, and nil withdraws one.
	groups map[string]*handover.State
	// Each of the rest is zero if it has not changed.
	orders member.Orders
	vitals *member.Vitals
	digest string
}

// post adds a step's gossip to the outbox. It needs mu.
func (e *engine) post(w member.Work) {
	if w.Republish {
		e.outbox, e.postedIn = outbox{anew: true, digest: e.fleetDigest}, e.spells
	}
	vitals, changed := e.takeVitals(w.Republish)
	if changed {
		e.outbox.vitals = &vitals
	}
	if w.Orders != nil {
		e.outbox.orders = w.Orders
	}
	for _, a := range w.Publish {
		if e.outbox.groups == nil {
			e.outbox.groups = make(map[string]*handover.State, len(w.Publish))
		}
		e.outbox.groups[a.Key] = a.State
	}
	if w.Republish || len(w.Publish) > 0 || w.Orders != nil || changed {
		e.wakePublish.raise()
	}
}

// keepPublishing hands the outbox to the mesh until ctx ends.
func (e *engine) keepPublishing(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-e.wakePublish:
		}
		e.mu.Lock()
		out, spell := e.outbox, e.spells
		e.outbox = outbox{}
		e.mu.Unlock()

		batch, err := out.encode()
		e.mu.Lock()
		if e.speaking && e.spells == spell && (out.anew || len(batch) > 0) {
			err = errors.Join(err, e.publish(out, batch))
		}
		e.mu.Unlock()
		if err != nil {
			e.log.Error("cannot gossip all of this member's state", "error", err)
		}
	}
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
	if o.vitals != nil {
		put(vitalsKey)(member.Encode(*o.vitals))
	}
	if o.digest != "" {
		batch[fleetKey] = []byte(o.digest)
	}
	return batch, failed
}

// publish needs mu. Past a limit it leaves out the longest lists of workloads, so that the other groups are still heard.
func (e *engine) publish(out outbox, batch map[string][]byte) error {
	urgent := e.member.Partners()
	if out.anew || out.orders != nil || out.digest != "" {
		urgent = nil // Everyone.
	}
	if out.anew {
		for key := range e.published {
			if _, kept := batch[key]; !kept {
				batch[key] = nil
			}
		}
	}
	refused := e.mesh.TryPublish(batch, urgent)
	if refused != nil {
		if err := out.shorten(batch, func() error { return e.mesh.TryPublish(batch, urgent) }); err != nil {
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

// takeVitals returns this member's vitals, if they are to be gossiped. It needs mu.
func (e *engine) takeVitals(anew bool) (member.Vitals, bool) {
	now := e.now()
	if !e.member.VitalsDue(now, anew) || e.fleet == nil {
		return member.Vitals{}, false
	}
	old, _ := e.member.Vitals(e.mesh.Name())
	v := member.Vitals{Expires: e.mesh.Expiry().Unix(), MissingGroups: e.missingGroups}
	for _, p := range e.peers(now) {
		if p.Reachable || len(v.Unreached) == member.MaxUnreached {
			continue
		}
		u := member.Unreached{Name: p.Name, Cause: strings.ToValidUTF8(p.Error[:min(len(p.Error), member.MaxCause)], "")}
		if i := slices.IndexFunc(old.Unreached, func(o member.Unreached) bool { return o.Name == u.Name }); i >= 0 {
			u.Cause = status.Cause(old.Unreached[i].Cause, u.Cause)
		}
		v.Unreached = append(v.Unreached, u)
	}
	if !anew && e.published[vitalsKey] && reflect.DeepEqual(v, old) {
		return v, false
	}
	e.member.HearVitals(e.mesh.Name(), v)
	return v, true
}
