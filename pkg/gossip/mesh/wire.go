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

// Limits. Whatever is past one is refused by its sender, and again by its receiver.
const (
	MaxMembers = 512
	MaxKind    = 64        // bytes in a call's kind
	MaxCall    = 20 << 20  // bytes in a call's body, and in its reply
	MaxKey     = 512       // bytes in a key
	MaxValue   = 16 << 20  // bytes in a value
	MaxKeys    = 1 << 15   // keys in one member's state
	MaxState   = 128 << 20 // bytes of keys and values in one member's state

	maxBatch  = MaxState + 32<<20 // leaves room to frame every key, and to remove as many again
	maxPacket = 64 << 10
	maxJoin   = 1 << 20
	maxError  = 1 << 10
)

// ErrTooLarge is wrapped by the error for anything past a limit.
var ErrTooLarge = errors.New("too large")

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
	headerFrom    = "Baton-From"    // the sender; only a replica that forwards may name another than itself
	headerSession = "Baton-Session" // from speakers: the session's id
	headerHolds   = "Baton-Holds"   // from speakers: the cursor that it holds of the other side's state
	headerRedial  = "Baton-Redial"  // in replies: send nothing more on this connection
)

const (
	statusFailed    = http.StatusUnprocessableEntity // the call's handler returned an error
	statusNoSpeaker = http.StatusServiceUnavailable
	statusSendWhole = http.StatusConflict // the delta does not follow what the receiver holds
	statusOvertaken = http.StatusLocked   // a later session of the sender's member is speaking
)

type request struct {
	path, kind, from string
	note             note
	body             [][]byte // sent end to end, so that state goes out with no copy for each peer
}

func (r request) size() (n int) {
	for _, b := range r.body {
		n += len(b)
	}
	return n
}

// urgent reports whether somebody waits for the request, unlike probes and state.
func (r request) urgent() bool { return r.path == pathCall || r.path == pathReplica }

type reply struct {
	status int
	note   note
	body   []byte
}

func failure(status int, err error) reply {
	text := err.Error()
	return reply{status: status, body: []byte(text[:min(len(text), maxError)])}
}

// A cursor names one version of a member's state. The zero cursor is no state.
type cursor struct{ session, version uint64 }

// A note is what a speaker adds to everything that it sends. Other replicas send the zero note.
type note struct {
	session uint64
	holds   cursor
}

func (n note) write(h http.Header) {
	if n.session != 0 {
		h.Set(headerSession, strconv.FormatUint(n.session, 10))
		h.Set(headerHolds, fmt.Sprintf("%d.%d", n.holds.session, n.holds.version))
	}
}

func readNote(h http.Header) (note, error) {
	if h.Get(headerSession) == "" {
		return note{}, nil
	}
	heldSession, heldVersion, _ := strings.Cut(h.Get(headerHolds), ".")
	session, err1 := strconv.ParseUint(h.Get(headerSession), 10, 64)
	held, err2 := strconv.ParseUint(heldSession, 10, 64)
	version, err3 := strconv.ParseUint(heldVersion, 10, 64)
	if errors.Join(err1, err2, err3) != nil || session == 0 {
		return note{}, fmt.Errorf("malformed %s or %s header", headerSession, headerHolds)
	}
	return note{session, cursor{held, version}}, nil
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
			value = append([]byte{}, take(n-1)...) // a copy, or one kept value would pin the whole message
		}
		if err := checkEntry(key, value); err != nil {
			return batch{}, err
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

func checkEntry(key string, value []byte) error {
	if len(key) > MaxKey {
		return fmt.Errorf("key %.40q is %w: it has %d bytes, and the limit is %d", key, ErrTooLarge, len(key), MaxKey)
	}
	if len(value) > MaxValue {
		return fmt.Errorf("the value of %q is %w: it has %d bytes, and the limit is %d", key, ErrTooLarge, len(value), MaxValue)
	}
	return nil
}

func checkCall(kind string, body []byte) error {
	if len(kind) > MaxKind {
		return fmt.Errorf("the kind is %w: it has %d bytes, and the limit is %d", ErrTooLarge, len(kind), MaxKind)
	}
	if len(body) > MaxCall {
		return fmt.Errorf("the body is %w: it has %d bytes, and the limit is %d", ErrTooLarge, len(body), MaxCall)
	}
	return nil
}

// A ledger has the size of each entry of one member's state, and keeps the whole within limits.
type ledger struct {
	sizes map[string]int
	total int
}

// apply records all of changed, or none of it.
func (l *ledger) apply(changed map[string][]byte) error {
	keys, total := len(l.sizes), l.total
	for key, value := range changed {
		if err := checkEntry(key, value); err != nil {
			return err
		}
		if size, ok := l.sizes[key]; ok {
			keys, total = keys-1, total-size
		}
		if value != nil {
			keys, total = keys+1, total+len(key)+len(value)
		}
	}
	if keys > MaxKeys || total > MaxState {
		return fmt.Errorf("the state is %w: it would have %d keys and %d bytes, and the limits are %d and %d",
			ErrTooLarge, keys, total, MaxKeys, MaxState)
	}
	if l.total = total; l.sizes == nil {
		l.sizes = make(map[string]int, keys)
	}
	for key, value := range changed {
		if value == nil {
			delete(l.sizes, key)
		} else {
			l.sizes[key] = len(key) + len(value)
		}
	}
	return nil
}
