// Package ledger is the one log that the applications of every cluster append
// to, so that overlap and restarts are measured from their side.
package ledger

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// Version is the version of Line's format.
const Version = 1

// Event is why a line was written.
type Event string

// The events.
const (
	Start   Event = "start"
	Tick    Event = "tick"
	SIGTERM Event = "SIGTERM"
	Exit    Event = "exit"
	// SIGUSR1 is the last line of a process that got that signal.
	SIGUSR1 Event = "SIGUSR1"
)

// Process names one start of an application.
type Process struct {
	Workload string `json:"workload"`
	Cluster  string `json:"cluster"`
	Pod      string `json:"pod"`
	PID      int    `json:"pid"`
	// Started, in Unix nanoseconds, tells apart the restarts of a container.
	Started int64 `json:"started"`
}

// Token is what the files in /baton.dev hold. A missing file leaves its field empty.
type Token struct {
	Cluster string `json:"cluster"`
	Group   string `json:"group"`
	Term    string `json:"term"`
}

// Line is one entry. At is by the application's clock, which all clusters share.
type Line struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	Event   Event     `json:"event"`
	Process
	Token Token `json:"token,omitzero"`
}

// Run sums up the lines of one process.
type Run struct {
	Process
	First, Last Line
	SIGTERMs    []time.Time
}

// Ledger collects lines. The zero value is ready.
type Ledger struct {
	mu   sync.Mutex
	runs []Run
}

// Serve takes lines from each connection and copies them to log, until the listener closes.
func (l *Ledger) Serve(listener net.Listener, log io.Writer) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				fmt.Fprintln(log, lines.Text())
				var line Line
				if json.Unmarshal(lines.Bytes(), &line) == nil && line.Version == Version {
					l.Add(line)
				}
			}
		}()
	}
}

// Add records a line. Those of one process must come in order.
func (l *Ledger) Add(line Line) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.runs, func(r Run) bool { return r.Process == line.Process })
	if i < 0 {
		i, l.runs = len(l.runs), append(l.runs, Run{Process: line.Process, First: line})
	}
	l.runs[i].Last = line
	if line.Event == SIGTERM {
		l.runs[i].SIGTERMs = append(l.runs[i].SIGTERMs, line.At)
	}
}

// Runs returns a workload's runs so far, the oldest first.
func (l *Ledger) Runs(workload string) Runs {
	l.mu.Lock()
	defer l.mu.Unlock()
	runs := Runs(l.runs).where(func(r Run) bool { return r.Workload == workload })
	slices.SortFunc(runs, func(a, b Run) int { return a.First.At.Compare(b.First.At) })
	return runs
}
