package mesh

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/baton-k8s/baton/pkg/identity"
)

const (
	handshakeTimeout = 10 * time.Second
	// abandonedAfter is the silence after which an accepted connection is pinged, to free it if
	// its other end has gone.
	abandonedAfter = 2 * time.Minute
	// forwardPatience is how long a peer's request waits for a connection to the speaker.
	forwardPatience = time.Second
	maxHeader       = 8 << 10
	frameSize       = 16 << 10
)

// inbound is an accepted connection.
type inbound struct {
	socket net.Conn
	proof  atomic.Pointer[proof] // nil until the handshake has checked the certificate
}

type proof struct {
	member   string
	chain    []*x509.Certificate
	own      *identity.Identity // what this end showed
	trust    *trust             // what accepted chain
	outdated bool
}

type inboundKey struct{}

func inboundOf(ctx context.Context) *inbound {
	return ctx.Value(inboundKey{}).(*inbound) //nolint:errcheck // ConnContext sets it.
}

func (m *Mesh) accepted() []*inbound {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.inbound))
}

func (in *inbound) close() { _ = in.socket.Close() }

func onlyHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetHTTP2(true)
	return &p
}

func (m *Mesh) newServer() *http.Server {
	return &http.Server{
		Handler:           http.HandlerFunc(m.serve),
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: m.serverTLS},
		Protocols:         onlyHTTP2(),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 2 * maxRequests, MaxReadFrameSize: frameSize, SendPingTimeout: abandonedAfter},
		ReadHeaderTimeout: handshakeTimeout,
		MaxHeaderBytes:    maxHeader,
		ErrorLog:          log.New(libraryLog{m.log}, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			in := &inbound{socket: c.(*tls.Conn).NetConn()} //nolint:errcheck // ServeTLS accepts nothing else.
			m.mu.Lock()
			defer m.mu.Unlock()
			m.inbound[c] = in
			return context.WithValue(ctx, inboundKey{}, in)
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				m.mu.Lock()
				defer m.mu.Unlock()
				delete(m.inbound, c)
			}
		},
	}
}

func (m *Mesh) serverTLS(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	in, own := inboundOf(hello.Context()), m.trust.Load().own
	if !slices.Contains(hello.SupportedVersions, tls.VersionTLS13) || !slices.Contains(hello.SupportedProtos, "h2") {
		return nil, m.metrics.refuse(in.socket.RemoteAddr().String(), &refusal{reasonVersion, errors.New("it does not offer TLS 1.3 and HTTP/2")})
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"h2"},
		Certificates:           []tls.Certificate{own.KeyPair},
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequestClientCert, // prove requires one, and so can count its absence
		VerifyConnection: func(cs tls.ConnectionState) error {
			_, err := m.proveInbound(in, cs.PeerCertificates, own)
			return err
		},
	}, nil
}

func (m *Mesh) proveInbound(in *inbound, chain []*x509.Certificate, own *identity.Identity) (*proof, error) {
	t := m.trust.Load()
	member, refused := t.prove(chain)
	if refused != nil {
		return nil, m.metrics.refuse(in.socket.RemoteAddr().String(), refused)
	}
	p := &proof{member: member, chain: chain, own: own, trust: t, outdated: m.outdated(own)}
	in.proof.Store(p)
	return p, nil
}

func (m *Mesh) serve(w http.ResponseWriter, r *http.Request) {
	in := inboundOf(r.Context())
	p := in.proof.Load()
	if p.trust != m.trust.Load() {
		var err error
		if p, err = m.proveInbound(in, p.chain, p.own); err != nil {
			in.close()
			return
		}
	}

	var rep reply
	req, err := m.admit(r, p.member)
	switch refused, isRefusal := errors.AsType[*refusal](err); {
	case isRefusal:
		rep = m.refuseRequest(p.member, refused)
	case err != nil:
		panic(http.ErrAbortHandler) // the sender went away
	case req.path == pathReplica:
		rep = m.answerReplica(r.Context(), req)
	case req.path == pathPing && p.member == m.name && req.from == m.name:
		rep = reply{status: http.StatusOK} // the other replica is checking its connection to this one
	default:
		// What a replica sends is never passed on, so no request can go round in a loop.
		rep = m.deliver(r.Context(), req, p.member != m.name)
	}

	if p.outdated || rep.status == statusNoSpeaker && p.member != m.name {
		w.Header().Set(headerRedial, "1")
	}
	rep.note.write(w.Header())
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(rep.body)))
	w.WriteHeader(rep.status)
	_, _ = w.Write(rep.body)
}

// admit reads a request from a connection that proved to be member.
func (m *Mesh) admit(r *http.Request, member string) (req request, err error) {
	req = request{path: r.URL.Path, kind: r.URL.Query().Get("kind"), from: r.Header.Get(headerFrom)}
	limit, known := maxBody[req.path]
	switch {
	case !known || r.Method != http.MethodPost:
		return req, &refusal{reasonVersion, fmt.Errorf("%.16s %.64q is not part of wire version 1, which this member speaks", r.Method, req.path)}
	case req.from != member && member != m.name:
		return req, &refusal{reasonWrongSender, fmt.Errorf("%q sent a message in the name of %.64q", member, req.from)}
	case req.path == pathReplica && (member != m.name || req.from != m.name):
		return req, &refusal{reasonWrongSender, fmt.Errorf("%.64q is not a replica of %q", req.from, m.name)}
	case req.from != m.name && m.trust.Load().cas[req.from] == nil:
		return req, &refusal{reasonUnknownMember, fmt.Errorf("%.64q is not in the fleet", req.from)}
	}
	if req.note, err = readNote(r.Header); err != nil {
		return req, badMessage(err)
	}
	if err = checkCall(req.kind, nil); err != nil {
		return req, badMessage(err)
	}
	body, err := readBody(r.Body, r.ContentLength, limit)
	if errors.Is(err, ErrTooLarge) {
		return req, badMessage(err)
	}
	req.body = [][]byte{body}
	return req, err
}

func (m *Mesh) refuseRequest(member string, r *refusal) reply {
	status := http.StatusForbidden
	switch r.reason { //nolint:exhaustive // The rest are about who sent it.
	case reasonVersion:
		status = http.StatusNotFound
	case reasonTooLarge:
		status = http.StatusRequestEntityTooLarge
	case reasonMalformed:
		status = http.StatusBadRequest
	}
	return failure(status, m.metrics.refuse(member, r))
}

// deliver hands a request to this member's speaker, here or, if mayForward, in the other replica.
func (m *Mesh) deliver(ctx context.Context, req request, mayForward bool) reply {
	s, speaker := m.role()
	switch {
	case s != nil:
		return s.answer(ctx, req)
	case speaker == "":
		return failure(statusNoSpeaker, errors.New("the replica that answered knows of none"))
	case !mayForward:
		return failure(statusNoSpeaker, errors.New("the replica that answered no longer votes for its cluster"))
	}
	rep, _, err := m.replica(speaker).linkFor(req).do(ctx, req, forwardPatience)
	if err != nil {
		return failure(statusNoSpeaker, fmt.Errorf("the replica that answered cannot reach the one that votes for its cluster: %w", err))
	}
	return rep
}

func (m *Mesh) answerReplica(ctx context.Context, req request) reply {
	if m.cfg.OnReplicaCall == nil {
		return failure(statusFailed, errors.New("this replica takes no calls"))
	}
	return answered(m.cfg.OnReplicaCall(ctx, req.kind, req.body[0]))
}

// answered turns what a handler returned into a reply.
func answered(body []byte, err error) reply {
	if err == nil && len(body) > MaxCall {
		err = fmt.Errorf("the reply is %w: it has %d bytes, and the limit is %d", ErrTooLarge, len(body), MaxCall)
	}
	if err != nil {
		return failure(statusFailed, err)
	}
	return reply{status: http.StatusOK, body: body}
}
