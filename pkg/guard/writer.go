package guard

import (
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
)

// A stateWriter does all of a guard's work on files, so that a stalled disk delays no signal.
type stateWriter struct {
	Config
	updates chan stateUpdate
	done    chan struct{}

	// gateClosed says that the gate is. released is as last read.
	gateClosed, released atomic.Bool
}

type stateUpdate struct {
	record
	open bool
}

func newStateWriter(c Config) *stateWriter {
	s := &stateWriter{Config: c, updates: make(chan stateUpdate, 1), done: make(chan struct{})}
	s.readOptOut()
	go s.run()
	return s
}

// submit replaces any update that has not been written yet. Only one goroutine may call it.
func (s *stateWriter) submit(p stateUpdate) {
	select {
	case <-s.updates:
	default:
	}
	s.updates <- p
}

// close returns once the last update is written.
func (s *stateWriter) close() {
	close(s.updates)
	<-s.done
}

func (s *stateWriter) readOptOut() {
	value, _ := os.ReadFile(s.OptOutFile) // Without it, the pod has not opted out.
	s.released.Store(OptsOut(string(value)))
}

func (s *stateWriter) run() {
	defer close(s.done)
	var last *stateUpdate
	failing := false
	for p := range s.updates {
		s.readOptOut()
		err := s.write(last, p)
		if err != nil && !failing {
			s.Log.Error("cannot write to the guard's volume", slog.Any("error", err))
		}
		if failing = err != nil; !failing {
			last = &p
		}
	}
}

// write opens the gate last and shuts it first, so that the record never says stopped while containers may start.
func (s *stateWriter) write(last *stateUpdate, p stateUpdate) error {
	v := s.volume()
	var err error
	if !p.open {
		err = v.setGate(false)
		s.gateClosed.Store(err == nil)
	}
	if last == nil || last.State.Claim != p.State.Claim || last.Cluster != p.Cluster {
		err = errors.Join(err, v.publish(s.Group, p.record))
	}
	// A disarmed guard may never hear from Baton again, so that must outlast a power cut.
	err = errors.Join(err, v.save(p.record, p.State.Disarmed != (last != nil && last.State.Disarmed)))
	if err != nil || !p.open {
		return err
	}
	s.gateClosed.Store(false)
	return v.setGate(true)
}
