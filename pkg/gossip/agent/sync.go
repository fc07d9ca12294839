package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
)

const syncTimeout = 2 * time.Second

// syncReplica exchanges messages with the cluster's replica at an address. It needs no retry, as the Replica asks again.
func (e *engine) syncReplica(ctx context.Context, address string) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	e.mu.Lock()
	sentAt := e.now()
	request := e.member.SyncRequest(sentAt)
	e.mu.Unlock()
	body, err := member.Encode(request)
	if err == nil {
		body, err = e.mesh.CallReplica(ctx, address, syncCall, body)
	}
	if err != nil {
		return 0
	}
	if reply, err := member.Decode[member.SyncMessage](body); err == nil {
		e.update(func(clock.Time) { e.member.SyncReplied(sentAt, request, reply) })
	}
	return 0
}

// onSync answers a call from another replica of this cluster.
func (e *engine) onSync(_ context.Context, kind string, body []byte) ([]byte, error) {
	if kind != syncCall {
		return nil, fmt.Errorf("unknown call %.20q", kind)
	}
	message, err := member.Decode[member.SyncMessage](body)
	if err != nil {
		return nil, err
	}
	e.update(func(now clock.Time) { message = e.member.HandleSync(now, message) })
	return member.Encode(message)
}
