package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var minutes = flag.Int("minutes", 30, "how long the soak and the lossy link each last")

// A figure is one measurement, with what it is judged by.
type figure struct {
	What  string  `json:"what"`
	Unit  string  `json:"unit"`
	Value float64 `json:"value"`
	// Baseline was measured in the same run, in the same unit. It is 0 if there is none.
	Baseline float64 `json:"baseline,omitempty"`
	// Target says in words how Limit, the highest Value that meets it, was found. It is empty if there is none.
	Target string  `json:"target,omitempty"`
	Limit  float64 `json:"limit"`
	Met    bool    `json:"met"`
}

var figures []figure

func record(b *testing.B, f figure) {
	b.Helper()
	f.Met = f.Target == "" || f.Value <= f.Limit
	figures = append(figures, f)
	b.Logf("%s: %s %s (baseline %s)", f.What, number(f.Value), f.Unit, number(f.Baseline))
	b.ReportMetric(0, "ns/op") // The time of a whole benchmark means nothing.
}

// within is a figure that may be so many times its baseline.
func within(what, unit string, value, baseline, times float64) figure {
	return figure{What: what, Unit: unit, Value: value, Baseline: baseline, Target: fmt.Sprintf("%g×", times), Limit: times * baseline}
}

// atMost is a figure with a fixed limit.
func atMost(what, unit string, value, limit float64) figure {
	return figure{What: what, Unit: unit, Value: value, Target: number(limit) + " " + unit, Limit: limit}
}

// percentile uses the nearest rank, so it is always one of the samples.
func percentile(samples []time.Duration, p float64) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[int(math.Ceil(p/100*float64(len(sorted))))-1]
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard()) // Otherwise controller-runtime prints a stack trace to ask for one.
	if flag.Parse(); *noopPort != 0 {
		fmt.Fprintln(os.Stderr, serveNoopWebhook())
		os.Exit(1)
	}
	code := m.Run()
	if len(figures) > 0 {
		if err := report(os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func report(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nWHAT\tBATON\tBASELINE\tRATIO\tTARGET\tMET")
	for _, f := range figures {
		baseline, ratio, met := "", "", ""
		if f.Baseline != 0 {
			baseline, ratio = number(f.Baseline)+" "+f.Unit, number(f.Value/f.Baseline)+"×"
		}
		if f.Target != "" {
			met = map[bool]string{true: "yes", false: "NO"}[f.Met]
		}
		fmt.Fprintf(table, "%s\t%s %s\t%s\t%s\t%s\t%s\n", f.What, number(f.Value), f.Unit, baseline, ratio, f.Target, met)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	data, err := json.Marshal(results{resultsVersion, figures})
	if err != nil {
		return err
	}
	if fmt.Fprintf(out, "\n%s\n", data); *outDir == "" {
		return nil
	}
	return save(*outDir, figures)
}
