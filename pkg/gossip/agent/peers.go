package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
)

// The kinds of call, and the keys of a member's gossip. Unknown keys are ignored.
const (
	seatCall    = "seat"
	noteCall    = "note"
	groupPrefix = "group/"
	ordersKey   = "orders"
	fleetKey    = "fleet"
	vitalsKey   = "vitals"
)

const callTimeout = 3 * time.Second

// setFleet must be called with mu held.
func (e *engine) setFleet(f *v1alpha1.Fleet) {
	members := make([]mesh.Peer, len(f.Spec.Members))
	for i, m := range f.Spec.Members {
		members[i] = mesh.Peer{Name: string(m.Name), Address: m.Address, CABundle: m.CABundle}
	}
	e.fleet, e.fleetDigest = f, fleet.Digest(f)
	if e.fleetError = e.mesh.SetMembers(members); e.fleetError != nil {
		e.log.Error("part of the Fleet cannot be used", "error", e.fleetError)
	}
	e.member.SetVoters(fleet.Voters(f))
	if e.speaking && e.postedIn == e.spells {
		e.outbox.digest = e.fleetDigest
		e.wakePublish.raise()
	}
}

// request sends one request to a voter. A lost one needs no handling: another follows.
func (e *engine) request(ctx context.Context, out seat.Outgoing) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := e.call(ctx, out)
	if err != nil {
		return
	}
	e.update(func(now clock.Time) {
		if err := e.member.Replied(now, out, reply); err != nil {
			e.refuse(out.To, err)
		}
	})
}

func (e *engine) call(ctx context.Context, out seat.Outgoing) (seat.Reply, error) {
	e.mu.Lock()
	local, compact := e.speaking && out.To == e.mesh.Name(), e.compact[out.To]
	e.mu.Unlock()
	if local {
		return e.vote(ctx, out.To, out.Request)
	}
	body, err := member.EncodeCall(out.Request, compact)
	if err != nil {
		return seat.Reply{}, err
	}
	if body, err = e.mesh.Call(ctx, out.To, seatCall, body); err != nil {
		if _, refused := errors.AsType[*mesh.RemoteError](err); refused { // Its speaker may now be of an older release.
			e.update(func(clock.Time) { delete(e.compact, out.To) })
		}
		return seat.Reply{}, err
	}
	reply, reads, err := member.DecodeCall[seat.Reply](body)
	if err != nil || reads != compact {
		e.update(func(clock.Time) {
			if e.compact[out.To] = reads; err != nil {
				e.refuse(out.To, err)
			}
		})
	}
	return reply, err
}

func (e *engine) onCall(ctx context.Context, from, kind string, body []byte) ([]byte, error) {
	req, compact, err := member.DecodeCall[seat.Request](body)
	if kind != seatCall {
		err = fmt.Errorf("unknown call %.20q", kind)
	}
	if err != nil {
		e.update(func(clock.Time) { e.refuse(from, err) })
		return nil, err
	}
	reply, err := e.vote(ctx, from, req)
	if err != nil {
		return nil, err
	}
	return member.EncodeCall(reply, compact)
}

// vote has the Member answer a request, and waits until the reply may leave.
func (e *engine) vote(ctx context.Context, from string, req seat.Request) (reply seat.Reply, err error) {
	answered := make(chan seat.Reply, 1)
	var token uint64
	e.update(func(now clock.Time) {
		e.member.Called(now, from)
		e.token++
		token = e.token
		e.waiting[token] = answered
		if err = e.member.Handle(now, from, req, token); errors.Is(err, seat.ErrImpostor) {
			e.refuse(from, err)
		}
	})
	if err == nil {
		select {
		case reply = <-answered:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.waiting, token)
	return reply, err
}

// refuse counts a bad message, and logs each kind once a minute. It needs mu.
func (e *engine) refuse(from string, err error) {
	reason := "malformed"
	if errors.Is(err, seat.ErrImpostor) {
		reason = "impostor"
	}
	e.refused.WithLabelValues(reason).Inc()
	if time.Since(e.complained[from+reason]) > time.Minute {
		e.complained[from+reason] = time.Now()
		e.log.Warn("refused a message", "from", from, "error", err)
	}
}

func (e *engine) onState(from string, changed map[string][]byte) {
	var heard []member.Heard
	var orders member.Orders
	var vitals *member.Vitals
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
		case key == vitalsKey && value != nil:
			var v member.Vitals
			if v, err = member.Decode[member.Vitals](value); err == nil {
				vitals = &v
			}
		}
		failed = errors.Join(failed, err)
	}
	e.update(func(clock.Time) {
		if failed != nil {
			e.refuse(from, failed)
		}
		if digest, ok := changed[fleetKey]; ok {
			e.fleetDigests[from] = string(digest)
		}
		if vitals != nil {
			e.member.HearVitals(from, *vitals)
		}
		e.member.HearOrders(from, orders)
		for _, h := range heard {
			e.member.Hear(h)
		}
	})
}
