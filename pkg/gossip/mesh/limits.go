package mesh

import (
	"cmp"
	"errors"
	"fmt"
)

// Anything over one of these limits is refused by its sender, and again by its receiver.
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

func checkCall(kind string, body []byte) error {
	return cmp.Or(checkSize(len(kind), MaxKind, "the kind"), checkSize(len(body), MaxCall, "the body"))
}

func checkSize(size, limit int, what string, args ...any) error {
	if size > limit {
		return fmt.Errorf("%s is %w: it has %d bytes, and the limit is %d", fmt.Sprintf(what, args...), ErrTooLarge, size, limit)
	}
	return nil
}

// A sizeTracker records the size of each entry of one member's state, and enforces the limits on the total.
type sizeTracker struct {
	byKey map[string]int
	total int
}

// apply records all of changed, or none of it.
func (t *sizeTracker) apply(changed map[string][]byte) error {
	keys, total := len(t.byKey), t.total
	for key, value := range changed {
		if err := cmp.Or(checkSize(len(key), MaxKey, "key %.40q", key), checkSize(len(value), MaxValue, "the value of %q", key)); err != nil {
			return err
		}
		if size, ok := t.byKey[key]; ok {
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
	if t.total = total; t.byKey == nil {
		t.byKey = make(map[string]int, keys)
	}
	for key, value := range changed {
		if value == nil {
			delete(t.byKey, key)
		} else {
			t.byKey[key] = len(key) + len(value)
		}
	}
	return nil
}
