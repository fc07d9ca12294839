package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// The kinds of call.
const (
	seatCall = "seat"
	syncCall = "note"
)

const callTimeout = 3 * time.Second

// request sends one request to a voter. A lost one needs no retry, as the Replica sends another each round.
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
	local := e.member.Leading() && out.To == e.mesh.Name()
	e.mu.Unlock()
	if local {
		return e.vote(ctx, out.To, out.Request)
	}
	body, err := member.Encode(out.Request)
	if err == nil {
		body, err = e.mesh.Call(ctx, out.To, seatCall, body)
	}
	if err != nil {
		return seat.Reply{}, err
	}
	reply, err := member.Decode[seat.Reply](body)
	if err != nil {
		e.update(func(clock.Time) { e.refuse(out.To, err) })
	}
	return reply, err
}

// onCall answers another member's request to this voter.
func (e *engine) onCall(ctx context.Context, from, kind string, body []byte) ([]byte, error) {
	req, err := member.Decode[seat.Request](body)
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
	return member.Encode(reply)
}

// vote has the Replica answer a request, and waits until the reply may leave.
func (e *engine) vote(ctx context.Context, from string, req seat.Request) (reply seat.Reply, err error) {
	answered := make(chan seat.Reply, 1)
	var token uint64
	e.update(func(now clock.Time) {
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
	if time.Since(e.loggedAt[from+reason]) > time.Minute {
		e.loggedAt[from+reason] = time.Now()
		e.log.Warn("refused a message", "from", from, "error", err)
	}
}
