package member

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/baton-k8s/baton/pkg/core/seat"
)

// A call to a voter repeats every held seat each second, so it has a second format,
// a tenth the size of JSON. It is the byte compactVersion, and then each field in
// the order below. A number is a uvarint, and a struct's flags are the bits of one.
// A text is its number among the message's texts or, the first time, 0, its length
// and its bytes. A new field needs a new version.
const compactVersion = 2

// Call is a request to a voter, or its reply.
type Call interface {
	seat.Request | seat.Reply
	Validate() error
}

// EncodeCall returns a call's bytes. Pass compact only if DecodeCall said so of the
// receiver's last message: a member that reads format 1 alone never says so.
func EncodeCall[T Call](call T, compact bool) ([]byte, error) {
	if !compact {
		return json.Marshal(envelope[T]{Version: Version, Reads: compactVersion, Body: &call})
	}
	c := coder{data: []byte{compactVersion}, numbers: map[string]uint64{}}
	walk(&c, &call)
	return c.data, nil
}

// DecodeCall reads and checks a call in either format, and says whether its sender reads the compact one.
func DecodeCall[T Call](data []byte) (call T, compact bool, err error) {
	if len(data) == 0 || data[0] != compactVersion {
		call, reads, err := decode[T](data)
		return call, reads >= compactVersion, err
	}
	c := coder{data: data[1:]}
	if walk(&c, &call); c.broken || len(c.data) > 0 {
		err = errors.New("it is cut short, or malformed")
	} else if err = call.Validate(); err == nil {
		return call, true, nil
	}
	var zero T
	return zero, false, err
}

// coder writes or reads, so that one walk over the fields serves for both.
type coder struct {
	data []byte
	// numbers has the texts written so far, and is nil when reading. texts has those read.
	numbers map[string]uint64
	texts   []string
	broken  bool
}

func walk[T Call](c *coder, call *T) {
	switch m := any(call).(type) {
	case *seat.Request:
		text(c, &m.From)
		c.memory(&m.Seen)
		list(c, &m.Ops, c.op)
	case *seat.Reply:
		text(c, &m.From)
		c.mark(&m.Mark)
		c.memory(&m.Seen)
		list(c, &m.Answers, c.answer)
	}
}

func (c *coder) op(op *seat.Op) {
	text(c, &op.Seat.Group)
	number(c, &op.Seat.Index)
	text(c, &op.Kind)
	c.flags(&op.Probe, &op.Pin, &op.Force)
	number(c, &op.Term)
	c.base(&op.Base)
	text(c, &op.Sets)
	number(c, &op.Hold)
}

func (c *coder) answer(a *seat.Answer) {
	r := &a.Record
	c.flags(&a.Granted, &r.Pinned)
	number(c, &r.Term)
	text(c, &r.Holder)
	number(c, &r.Floor)
	number(c, &r.Hold)
	c.base(&r.Base)
	text(c, &r.Tried)
	number(c, &a.Left)
	number(c, &a.Idle)
}

func (c *coder) base(b *seat.Base) {
	number(c, &b.Term)
	text(c, &b.Holder)
	text(c, &b.Sets)
	number(c, &b.Since)
}

func (c *coder) memory(m *seat.Memory) {
	text(c, &m.Member)
	c.mark(&m.Mark)
	text(c, &m.Retired)
}

func (c *coder) mark(m *seat.Mark) {
	number(c, &m.Run)
	number(c, &m.Writes)
}

func (c *coder) writing() bool { return c.numbers != nil }

func (c *coder) fail() { c.broken, c.data = true, nil }

func number[T ~int | ~int64 | ~uint32 | ~uint64](c *coder, v *T) {
	if c.writing() {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
		return
	}
	read, size := binary.Uvarint(c.data)
	if *v = T(read); size <= 0 || uint64(*v) != read {
		c.fail()
		return
	}
	c.data = c.data[size:]
}

func (c *coder) flags(flags ...*bool) {
	var bits uint64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	if number(c, &bits); c.writing() {
		return
	}
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
	if bits>>len(flags) != 0 {
		c.fail()
	}
}

func text[T ~string](c *coder, v *T) {
	known, size := c.numbers[string(*v)], uint64(len(*v))
	if number(c, &known); known == 0 {
		number(c, &size)
	}
	switch {
	case c.writing() && known == 0:
		c.data = append(c.data, *v...)
		c.numbers[string(*v)] = uint64(len(c.numbers)) + 1
	case c.writing():
	case known > uint64(len(c.texts)) || size > uint64(len(c.data)):
		c.fail()
	case known == 0:
		*v, c.data = T(c.data[:size]), c.data[size:]
		c.texts = append(c.texts, string(*v))
	default:
		*v = T(c.texts[known-1])
	}
}

func list[T any](c *coder, items *[]T, item func(*T)) {
	count := uint64(len(*items))
	switch number(c, &count); {
	case c.writing() || count == 0:
	case count > min(seat.MaxOps, uint64(len(c.data))):
		c.fail()
	default:
		*items = make([]T, count)
	}
	for i := range *items {
		item(&(*items)[i])
	}
}
