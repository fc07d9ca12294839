package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/view"
)

// A screen buffers output that is meant for people rather than scripts.
type screen struct {
	bytes.Buffer
	colour bool
}

// newScreen uses colour on a terminal, unless NO_COLOR is set.
func newScreen(out io.Writer) *screen {
	return &screen{colour: printers.AllowsColorOutput(out)}
}

// A cell is text, and the severity that colours it, if any.
type cell struct {
	text     string
	severity view.Severity
}

func cells(texts ...string) (row []cell) {
	for _, text := range texts {
		row = append(row, cell{text: text})
	}
	return row
}

// printable removes control characters, so that text from other clusters and users cannot send escape codes to the terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// colourize gives every cell colour codes of the same length, even one with no colour, so that columns line up.
func (s *screen) colourize(c cell) string {
	text := cmp.Or(printable(c.text), "-")
	if !s.colour {
		return text
	}
	code := map[view.Severity]int{view.OK: 32, view.Warning: 33, view.Failure: 31}[c.severity]
	return fmt.Sprintf("\x1b[%dm%s\x1b[39m", cmp.Or(code, 39), text)
}

func (s *screen) line(severity view.Severity, format string, args ...any) {
	fmt.Fprintln(s, s.colourize(cell{fmt.Sprintf(format, args...), severity}))
}

// paragraph adds a blank line, unless the screen is empty.
func (s *screen) paragraph() {
	if s.Len() > 0 {
		fmt.Fprintln(s)
	}
}

// table prints nothing if there are no rows. header has the columns' names, separated by "|".
func (s *screen) table(header string, rows [][]cell) {
	if len(rows) == 0 {
		return
	}
	s.paragraph()
	table := newTable(s)
	for _, row := range append([][]cell{cells(strings.Split(header, "|")...)}, rows...) {
		texts := make([]string, len(row))
		for i, c := range row {
			texts[i] = s.colourize(c)
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	_ = table.Flush() // Writing to a buffer cannot fail.
}

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

func (s *screen) findings(findings []view.Finding) {
	if len(findings) > 0 {
		s.paragraph()
	}
	for _, f := range findings {
		fmt.Fprintf(s, "%s%*s%-14s%s\n", s.colourize(cell{string(f.Severity), f.Severity}), 9-len(f.Severity), "", f.Check, printable(f.Text()))
		for _, detail := range f.Details {
			fmt.Fprintf(s, "%23s%s\n", "", printable(detail))
		}
		for step := range strings.Lines(f.Remedy) {
			fmt.Fprintf(s, "%23s-> %s\n", "", printable(step))
		}
	}
}

// outputFormat is the value of --output. It is empty for the default, which is text.
type outputFormat string

func (f *outputFormat) String() string { return string(*f) }
func (*outputFormat) Type() string     { return "format" }

func (f *outputFormat) Set(text string) error {
	if *f = outputFormat(install.NormalizeName(text)); *f != "json" && *f != "yaml" {
		return errors.New("it must be json or yaml")
	}
	return nil
}

func (f *outputFormat) addTo(cmd *cobra.Command) { cmd.Flags().VarP(f, "output", "o", "json or yaml") }

// A scriptReport is what a command prints as JSON or YAML.
type scriptReport interface {
	statusReport | historyReport | doctorReport | view.DrillReport
}

// show prints the report as JSON or YAML, or else the text that draw writes.
func show[T scriptReport](out io.Writer, f outputFormat, report T, draw func(*screen)) (err error) {
	var text []byte
	switch f {
	case "json":
		text, err = json.MarshalIndent(report, "", "  ")
		text = append(text, '\n')
	case "yaml":
		text, err = yaml.Marshal(report)
	default:
		s := newScreen(out)
		draw(s)
		text = s.Bytes()
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
