package member

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// Version is the format of all that a member stores and sends. A new field that an older reader
// may ignore does not change it.
const Version = 1

// Message is anything that is stored or sent.
type Message interface {
	Document | seat.Request | seat.Reply | handover.State | Orders | Diagnostics | SyncMessage
	Validate() error
}

// Orders is the gossip that carries directives.
type Orders []order.Directive

type envelope[T any] struct {
	Version int `json:"version"`
	Body    *T  `json:"body"`
}

// Encode returns a message's bytes.
func Encode[T Message](message T) ([]byte, error) {
	return json.Marshal(envelope[T]{Version: Version, Body: &message})
}

// Decode reads and checks a message.
func Decode[T Message](data []byte) (message T, _ error) {
	var e envelope[T]
	err := json.Unmarshal(data, &e)
	switch {
	case e.Version != Version && (e.Version != 0 || err == nil):
		err = fmt.Errorf("it has format %d, and this release reads format %d", e.Version, Version)
	case err != nil:
	case e.Body == nil:
		err = errors.New("it is empty")
	default:
		if err = (*e.Body).Validate(); err == nil {
			return *e.Body, nil
		}
	}
	return message, err
}

// Validate checks a document that was read from a store.
func (d Document) Validate() error {
	remembered := make(map[string]bool, len(d.Groups))
	for _, g := range d.Groups {
		remembered[g.Key] = true
	}
	for _, h := range d.Seats.Holdings {
		if !remembered[h.Seat.Group] {
			return fmt.Errorf("it holds a seat of %q and lacks that group's rules", h.Seat.Group)
		}
	}
	return errors.Join(d.Seats.Validate(), order.Validate(d.Orders))
}

// Validate checks directives that were gossiped.
func (o Orders) Validate() error { return order.Validate(o) }

// Validate checks a message from another replica.
func (n SyncMessage) Validate() error {
	for _, h := range n.Heard {
		if h.State != nil {
			if err := h.State.Validate(); err != nil {
				return err
			}
		}
	}
	for _, v := range n.Diagnostics {
		if err := v.Validate(); err != nil {
			return err
		}
	}
	return nil
}
