package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/baton-k8s/baton/test/host"
)

// Program names one of Baton's programs in bin/.
type Program string

// The programs that a member runs.
const (
	Gossip  Program = "gossip"
	Webhook Program = "webhook"
)

func (p Program) in(checkout string) string { return filepath.Join(checkout, "bin", string(p)) }

// Process is a container of a replica, or a witness's gossip. It keeps its
// ports and its log when it is started again.
type Process struct {
	// MetricsPort serves /metrics, /readyz and /livez.
	MetricsPort host.Port
	// LogFile gets its output.
	LogFile string
	// Args are used at each Start.
	Args []string

	path    string
	current atomic.Pointer[host.Process] // nil once it was stopped on purpose
}

func (m *Member) newProcess(program Program, logPrefix string) (*Process, error) {
	p := &Process{path: program.in(m.checkout), LogFile: logPrefix + string(program) + ".log"}
	return p, host.Claim(&p.MetricsPort)
}

// Start starts the process, unless it runs. It does not wait.
func (p *Process) Start() error {
	if p.Running() {
		return nil
	}
	started, err := host.Start(p.LogFile, p.path, p.Args...)
	p.current.Store(started)
	return err
}

// Running reports whether the process exists, paused or not.
func (p *Process) Running() bool { return p.current.Load().Running() }

// PID returns the id of the running process.
func (p *Process) PID() int { return p.current.Load().PID() }

// Kill sends SIGKILL, and waits for the exit.
func (p *Process) Kill() { p.current.Swap(nil).Kill() }

// Terminate sends SIGTERM, with a pod's default grace. It fails unless the exit is clean.
func (p *Process) Terminate() error { return p.current.Swap(nil).Terminate(30 * time.Second) }

// Signal sends a signal, such as SIGSTOP or SIGCONT.
func (p *Process) Signal(sig syscall.Signal) { p.current.Load().Signal(sig) }

// AwaitReady waits for /readyz, and fails at once if the process exits.
func (p *Process) AwaitReady(ctx context.Context) error { return p.current.Load().Await(ctx, p.probe) }

func (p *Process) probe(ctx context.Context) error {
	if !p.Running() {
		return errors.New("not running")
	}
	return host.Answers("http://" + p.MetricsPort.Addr() + "/readyz")(ctx)
}

func (p *Process) crashed() error { return p.current.Load().Exited() }

// Log returns all that the process has written.
func (p *Process) Log() (string, error) {
	data, err := os.ReadFile(p.LogFile)
	return string(data), err
}

// Metrics scrapes the process.
func (p *Process) Metrics(ctx context.Context) (Metrics, error) {
	text, err := host.Get(ctx, "http://"+p.MetricsPort.Addr()+"/metrics")
	if err != nil {
		return nil, err
	}
	return ParseMetrics(text)
}

// ParseMetrics reads a scrape in Prometheus's text format.
func ParseMetrics(text string) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(strings.NewReader(text))
}

// Metrics is one scrape, by name.
type Metrics map[string]*dto.MetricFamily

// Sum adds up the series that have all the labels, each given as "name=value".
// A histogram adds its count. ok is false if no series has them.
func (m Metrics) Sum(name string, labels ...string) (sum float64, ok bool) {
	for _, series := range m[name].GetMetric() {
		missing := slices.Clone(labels)
		for _, label := range series.GetLabel() {
			missing = slices.DeleteFunc(missing, func(l string) bool { return l == label.GetName()+"="+label.GetValue() })
		}
		if len(missing) == 0 {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
			ok = true
		}
	}
	return sum, ok
}
