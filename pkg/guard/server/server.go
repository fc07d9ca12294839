// Package server answers the guards of a cluster. It runs in the gossip process.
package server

import (
	"context"
	"crypto/ecdsa"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-k8s/baton/pkg/guard/wire"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
)

// rehearsalTTL only has to be longer than a rehearsal pod runs.
const rehearsalTTL = time.Minute

// Server answers guards. It keeps nothing about them, so their number costs no memory.
type Server struct {
	cluster string
	key     atomic.Pointer[ecdsa.PrivateKey]

	mu sync.RWMutex // guards the rest
	// permits is nil until the first Set, and until then the server is silent.
	permits  map[string]contract.Permit
	replicas []string
}

// New returns a server that needs SetKey before its first Set.
func New(cluster string) *Server { return &Server{cluster: cluster} }

// SetKey sets the key that signs the answers.
func (s *Server) SetKey(key *ecdsa.PrivateKey) { s.key.Store(key) }

// Set replaces the permits of the groups given. One with only a Group withdraws it.
func (s *Server) Set(permits []contract.Permit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.permits == nil {
		s.permits = map[string]contract.Permit{}
	}
	for _, p := range permits {
		if s.permits[p.Group] = p; p == (contract.Permit{Group: p.Group}) {
			delete(s.permits, p.Group)
		}
	}
}

// SetReplicas names the addresses at which this cluster's replicas answer guards.
func (s *Server) SetReplicas(addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas = addresses[:min(len(addresses), wire.MaxReplicas)]
}

// Serve answers on conn until ctx ends, and closes it. It uses one core at most.
func (s *Server) Serve(ctx context.Context, conn *net.UDPConn) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := conn.SetReadBuffer(4 << 20); err != nil {
		return err
	}
	for buffer := make([]byte, wire.DatagramSize+1); ; {
		n, from, err := conn.ReadFromUDPAddrPort(buffer)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		q, ok := wire.DecodeQuestion(buffer[:n])
		if !ok {
			continue
		}
		if a, ok := s.answer(q.Group); ok {
			if data, err := wire.Sign(s.key.Load(), buffer[:n], a); err == nil {
				_, _ = conn.WriteToUDPAddrPort(data, from) // A guard that misses it asks again.
			}
		}
	}
}

func (s *Server) answer(group string) (wire.Answer, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	p, known := s.permits[group]
	a := AnswerAt(p, clock.Now())
	switch {
	case group == wire.RehearsalGroup:
		a.Run, a.Stop, a.TTL = rehearsalTTL, rehearsalTTL, rehearsalTTL
	case !known:
		a.Reason = "this cluster has no such group"
	}
	a.Cluster, a.Replicas = s.cluster, s.replicas
	return a, s.permits != nil
}

// AnswerAt returns the answer that a permit gives at a time on its own clock.
func AnswerAt(p contract.Permit, now clock.Time) wire.Answer {
	a := wire.Answer{TTL: p.TTL, Pinned: p.Pinned, Claim: p.Claim, Reason: strings.ToValidUTF8(p.Reason[:min(len(p.Reason), wire.MaxReason)], "")}
	if now < p.Lease.RunUntil {
		a.Run, a.Stop = p.Lease.RunUntil.Sub(now), p.Lease.StopBy.Sub(now)
	}
	return a
}
