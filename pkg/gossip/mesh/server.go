package mesh

import (
	"cmp"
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
	// idlePingAfter is how long an accepted connection may be silent before it is pinged, so that it is freed
	// if its client has gone.
	idlePingAfter = 2 * time.Minute
	// forwardTimeout is how long a peer's request waits for a connection to the leader.
	forwardTimeout = time.Second
	maxHeader      = 8 << 10
	frameSize      = 16 << 10
)

// inbound is an accepted connection.
type inbound struct {
	socket     net.Conn
	authResult atomic.Pointer[authResult] // nil until the handshake has checked the certificate
}

// authResult records who an accepted connection belongs to.
type authResult struct {
	member     string
	chain      []*x509.Certificate
	own        *identity.Identity // the certificate that this end presented
	trustStore *trustStore        // the trust store that accepted chain
	outdated   bool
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

func onlyHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &protocols
}

func (m *Mesh) newServer() *http.Server {
	return &http.Server{
		Handler:           http.HandlerFunc(m.serve),
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: m.serverTLS},
		Protocols:         onlyHTTP2(),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 2 * maxRequests, MaxReadFrameSize: frameSize, SendPingTimeout: idlePingAfter},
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
	in, own := inboundOf(hello.Context()), m.trustStore.Load().own
	if !slices.Contains(hello.SupportedVersions, tls.VersionTLS13) || !slices.Contains(hello.SupportedProtos, "h2") {
		return nil, m.refuse(in.socket.RemoteAddr().String(), &refusal{reasonVersion, errors.New("it does not offer TLS 1.3 and HTTP/2")})
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"h2"},
		Certificates:           []tls.Certificate{own.KeyPair},
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequestClientCert, // authenticate requires one, and counts its absence.
		VerifyConnection: func(cs tls.ConnectionState) error {
			_, err := m.authenticateInbound(in, cs.PeerCertificates, own)
			return err
		},
	}, nil
}

func (m *Mesh) authenticateInbound(in *inbound, chain []*x509.Certificate, own *identity.Identity) (*authResult, error) {
	t := m.trustStore.Load()
	member, refused := t.authenticate(chain)
	if refused != nil {
		return nil, m.refuse(in.socket.RemoteAddr().String(), refused)
	}
	auth := &authResult{member: member, chain: chain, own: own, trustStore: t, outdated: m.outdated(own)}
	in.authResult.Store(auth)
	return auth, nil
}

func (m *Mesh) serve(w http.ResponseWriter, r *http.Request) {
	in := inboundOf(r.Context())
	auth := in.authResult.Load()
	if auth.trustStore != m.trustStore.Load() {
		var err error
		if auth, err = m.authenticateInbound(in, auth.chain, auth.own); err != nil {
			_ = in.socket.Close()
			return
		}
	}

	var rep reply
	req, err := m.readRequest(r, auth.member)
	switch refused, isRefusal := errors.AsType[*refusal](err); {
	case isRefusal:
		rep = m.refuseRequest(auth.member, refused)
	case err != nil:
		panic(http.ErrAbortHandler) // The sender went away.
	case req.path == pathReplica:
		rep = handlerReply(m.cfg.OnReplicaCall(r.Context(), req.kind, req.body[0]))
	case req.path == pathPing && auth.member == m.name && req.from == m.name:
		rep = reply{status: http.StatusOK} // The other replica is checking its connection to this one.
	default:
		// A request from another replica is never forwarded, so no request can loop.
		rep = m.deliver(r.Context(), req, auth.member != m.name)
	}

	if auth.outdated || rep.status == statusNoLeader && auth.member != m.name {
		w.Header().Set(headerRedial, "1")
	}
	rep.sessionInfo.write(w.Header())
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(rep.body)))
	w.WriteHeader(rep.status)
	_, _ = w.Write(rep.body)
}

// readRequest reads and validates a request from a connection that was authenticated as member.
func (m *Mesh) readRequest(r *http.Request, member string) (req request, err error) {
	req = request{path: r.URL.Path, kind: r.URL.Query().Get("kind"), from: r.Header.Get(headerFrom)}
	limit, known := maxBody[req.path]
	switch {
	case !known || r.Method != http.MethodPost:
		return req, &refusal{reasonVersion, fmt.Errorf("%.16s %.64q is not part of wire version 1, which this member speaks", r.Method, req.path)}
	case req.from != member && member != m.name:
		return req, &refusal{reasonWrongSender, fmt.Errorf("%q sent a message in the name of %.64q", member, req.from)}
	case req.path == pathReplica && (member != m.name || req.from != m.name):
		return req, &refusal{reasonWrongSender, fmt.Errorf("%.64q is not a replica of %q", req.from, m.name)}
	case req.from != m.name && m.trustStore.Load().cas[req.from] == nil:
		return req, &refusal{reasonUnknownMember, fmt.Errorf("%.64q is not in the fleet", req.from)}
	}
	if req.sessionInfo, err = readSessionInfo(r.Header); err != nil {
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
	return failure(status, m.refuse(member, r))
}

// deliver passes a request to this member's leader: this replica or, if mayForward, the other one.
func (m *Mesh) deliver(ctx context.Context, req request, mayForward bool) reply {
	s, leaderAddress := m.role()
	switch {
	case s != nil:
		return s.answer(ctx, req)
	case leaderAddress == "":
		return failure(statusNoLeader, errors.New("the replica that answered knows of none"))
	case !mayForward:
		return failure(statusNoLeader, errors.New("the replica that answered no longer votes for its cluster"))
	}
	rep, _, err := m.replica(leaderAddress).linkFor(req).do(ctx, req, forwardTimeout)
	if err != nil {
		return failure(statusNoLeader, fmt.Errorf("the replica that answered cannot reach the one that votes for its cluster: %w", err))
	}
	return rep
}

// handlerReply turns what a handler returned into a reply.
func handlerReply(body []byte, err error) reply {
	if err := cmp.Or(err, checkSize(len(body), MaxCall, "the reply")); err != nil {
		return failure(statusFailed, err)
	}
	return reply{status: http.StatusOK, body: body}
}
