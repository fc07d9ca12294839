// Package nameserver is a real DNS server on loopback, whose records a test can move.
package nameserver

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// Server answers A queries. A name with no record does not exist.
type Server struct {
	conn net.PacketConn

	mu      sync.Mutex
	records map[string]net.IP
}

// Start starts a server that ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	s := &Server{conn: conn, records: map[string]net.IP{}}
	go func() { _ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(s.answer)) }()
	return s
}

// Addr is the server's host:port.
func (s *Server) Addr() string { return s.conn.LocalAddr().String() }

// Resolver asks this server alone.
func (s *Server) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", s.Addr())
	}}
}

// Set points a name at an address. An empty one removes the record.
func (s *Server) Set(name, ip string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[dns.Fqdn(name)] = net.ParseIP(ip)
}

// answer gives a long time to live, so that a test fails if its client caches answers.
func (s *Server) answer(w dns.ResponseWriter, query *dns.Msg) {
	reply, q := new(dns.Msg).SetReply(query), query.Question[0]
	reply.Authoritative = true
	s.mu.Lock()
	ip := s.records[strings.ToLower(q.Name)]
	s.mu.Unlock()
	if ip == nil {
		reply.Rcode = dns.RcodeNameError
	} else if q.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 3600}, A: ip}}
	}
	_ = w.WriteMsg(reply)
}
