package guard

import (
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
)

// A scribe does all of a guard's work on files, so that a stalled disk delays no signal.
type scribe struct {
	Config
	pages chan page
	done  chan struct{}

	// shut says that the gate is. released is as last read.
	shut, released atomic.Bool
}

type page struct {
	record
	open bool
}

func newScribe(c Config) *scribe {
	s := &scribe{Config: c, pages: make(chan page, 1), done: make(chan struct{})}
	s.look()
	go s.run()
	return s
}

// give replaces any page that has not been written yet. Only one goroutine may call it.
func (s *scribe) give(p page) {
	select {
	case <-s.pages:
	default:
	}
	s.pages <- p
}

// close returns once the last page is written.
func (s *scribe) close() {
	close(s.pages)
	<-s.done
}

func (s *scribe) look() {
	value, _ := os.ReadFile(s.OptOutFile) // Without it, the pod has not opted out.
	s.released.Store(OptsOut(string(value)))
}

func (s *scribe) run() {
	defer close(s.done)
	var last *page
	failing := false
	for p := range s.pages {
		s.look()
		err := s.write(last, p)
		if err != nil && !failing {
			s.Log.Error("cannot write to the guard's volume", slog.Any("error", err))
		}
		if failing = err != nil; !failing {
			last = &p
		}
	}
}

// write opens the gate last and shuts it first, so that the record always owns up to what may run.
func (s *scribe) write(last *page, p page) error {
	v := s.volume()
	var err error
	if !p.open {
		err = v.setGate(false)
		s.shut.Store(err == nil)
	}
	if last == nil || last.State.Claim != p.State.Claim || last.Cluster != p.Cluster {
		err = errors.Join(err, v.publish(s.Group, p.record))
	}
	// A disarmed guard may never hear from Baton again, so that must outlast a power cut.
	err = errors.Join(err, v.save(p.record, p.State.Disarmed != (last != nil && last.State.Disarmed)))
	if err != nil || !p.open {
		return err
	}
	s.shut.Store(false)
	return v.setGate(true)
}
