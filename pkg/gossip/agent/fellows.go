package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
)

const noteTimeout = 2 * time.Second

// askFellows exchanges notes with each other replica, one at a time with each. It needs mu.
func (e *engine) askFellows(ctx context.Context) {
	for _, other := range e.election.Others {
		_, busy := e.asking[other.Address]
		if e.asking[other.Address] = true; !busy {
			go e.keepAsking(ctx, other.Address)
		}
	}
}

func (e *engine) keepAsking(ctx context.Context, address string) {
	for {
		e.mu.Lock()
		if !e.asking[address] {
			delete(e.asking, address)
			e.mu.Unlock()
			return
		}
		e.asking[address] = false
		asked := e.now()
		ask := e.member.Ask(asked)
		e.mu.Unlock()
		if answer, err := e.exchange(ctx, address, ask); err == nil {
			e.update(func(clock.Time) { e.member.Answered(asked, ask, answer) })
		}
	}
}

func (e *engine) exchange(ctx context.Context, address string, ask member.Note) (member.Note, error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	body, err := member.Encode(ask)
	if err == nil {
		body, err = e.mesh.CallReplica(ctx, address, noteCall, body)
	}
	if err != nil {
		return member.Note{}, err
	}
	return member.Decode[member.Note](body)
}

func (e *engine) onNote(_ context.Context, kind string, body []byte) ([]byte, error) {
	if kind != noteCall {
		return nil, fmt.Errorf("unknown call %.20q", kind)
	}
	note, err := member.Decode[member.Note](body)
	if err != nil {
		return nil, err
	}
	e.update(func(now clock.Time) { note = e.member.Answer(now, note) })
	return member.Encode(note)
}
