package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Every request is a POST to one of these paths, which start with the wire version.
const (
	pathPing    = "/v1/ping"
	pathCall    = "/v1/call"
	pathReplica = "/v1/replica"
	pathState   = "/v1/state"
	pathPacket  = "/v1/packet"
	pathJoin    = "/v1/join"
)

// maxBody has the limit on each path's request body.
var maxBody = map[string]int64{
	pathPing: 0, pathCall: MaxCall, pathReplica: MaxCall, pathState: maxBatch, pathPacket: maxPacket, pathJoin: maxJoin,
}

const (
	headerFrom     = "Baton-From"    // the sender; only a forwarding replica may name another member
	headerSession  = "Baton-Session" // from leaders: the session's id
	headerReceived = "Baton-Holds"   // from leaders: the version that they have of the receiver's state
	headerRedial   = "Baton-Redial"  // in replies: send nothing more on this connection
)

const (
	statusFailed        = http.StatusUnprocessableEntity // the call's handler returned an error
	statusNoLeader      = http.StatusServiceUnavailable
	statusNeedFullState = http.StatusConflict // the delta does not apply to the version that the receiver has
	statusStaleSession  = http.StatusLocked   // the sender's member has a later leader
)

type request struct {
	path, kind, from string
	sessionInfo      sessionInfo
	body             [][]byte // sent in sequence, so that state is not copied for each peer
}

func (r request) size() (n int) {
	for _, b := range r.body {
		n += len(b)
	}
	return n
}

// urgent reports whether a caller is waiting for the request. Nobody waits for probes and state.
func (r request) urgent() bool { return r.path == pathCall || r.path == pathReplica }

type reply struct {
	status      int
	sessionInfo sessionInfo
	body        []byte
}

func failure(status int, err error) reply {
	text := err.Error()
	return reply{status: status, body: []byte(text[:min(len(text), maxError)])}
}

// A stateVersion identifies one version of a member's state. The zero value means no state.
type stateVersion struct{ session, version uint64 }

// sessionInfo is what a leader adds to the headers of every message. Other replicas send the zero value.
type sessionInfo struct {
	session  uint64
	received stateVersion
}

func (n sessionInfo) write(h http.Header) {
	if n.session != 0 {
		h.Set(headerSession, strconv.FormatUint(n.session, 10))
		h.Set(headerReceived, fmt.Sprintf("%d.%d", n.received.session, n.received.version))
	}
}

func readSessionInfo(h http.Header) (sessionInfo, error) {
	if h.Get(headerSession) == "" {
		return sessionInfo{}, nil
	}
	sessionText, versionText, _ := strings.Cut(h.Get(headerReceived), ".")
	session, err1 := strconv.ParseUint(h.Get(headerSession), 10, 64)
	receivedSession, err2 := strconv.ParseUint(sessionText, 10, 64)
	version, err3 := strconv.ParseUint(versionText, 10, 64)
	if errors.Join(err1, err2, err3) != nil || session == 0 {
		return sessionInfo{}, fmt.Errorf("malformed %s or %s header", headerSession, headerReceived)
	}
	return sessionInfo{session, stateVersion{receivedSession, version}}, nil
}

// readBody refuses a body that is declared too long before it reads any of it.
func readBody(r io.Reader, declared, limit int64) ([]byte, error) {
	if declared <= limit {
		body, err := io.ReadAll(io.LimitReader(r, limit+1))
		if err != nil || int64(len(body)) <= limit {
			return body, err
		}
	}
	return nil, fmt.Errorf("the message is %w: the limit is %d bytes", ErrTooLarge, limit)
}

// A batch takes a member's state from version base to version, or replaces it if base is 0.
//
// On the wire it is base and version, then for each key its length, its bytes, its value's length
// plus one (0 removes the key) and the value's bytes. Every number is a uvarint.
type batch struct {
	base, version uint64
	values        map[string][]byte
}

func (b batch) encode() [][]byte {
	parts := make([][]byte, 0, 1+2*len(b.values))
	parts = append(parts, binary.AppendUvarint(binary.AppendUvarint(nil, b.base), b.version))
	for key, value := range b.values {
		head := append(binary.AppendUvarint(make([]byte, 0, len(key)+8), uint64(len(key))), key...)
		if value == nil {
			parts = append(parts, append(head, 0))
		} else {
			parts = append(parts, binary.AppendUvarint(head, uint64(len(value))+1), value)
		}
	}
	return parts
}

func decodeBatch(data []byte) (batch, error) {
	short := false
	number := func() uint64 {
		v, n := binary.Uvarint(data)
		short = short || n <= 0
		data = data[max(n, 0):]
		return v
	}
	take := func(n uint64) (taken []byte) {
		if short = short || n > uint64(len(data)); !short {
			taken, data = data[:n], data[n:]
		}
		return taken
	}
	b := batch{base: number(), version: number(), values: map[string][]byte{}}
	for len(data) > 0 && !short {
		key := string(take(number()))
		var value []byte
		if n := number(); n > 0 {
			// The value is copied, or keeping it would keep the whole message in memory.
			value = append([]byte{}, take(n-1)...)
		}
		if b.values[key] = value; len(b.values) > 2*MaxKeys {
			return batch{}, fmt.Errorf("the batch is %w: the limit is %d keys", ErrTooLarge, 2*MaxKeys)
		}
	}
	if short {
		return batch{}, errors.New("the batch is cut short")
	}
	if b.version == 0 || b.version < b.base {
		return batch{}, fmt.Errorf("the batch goes from version %d to %d", b.base, b.version)
	}
	return b, nil
}
