package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/view"
)

// A screen gathers text for people.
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

// printable keeps what other clusters and users wrote from steering the terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// paint gives every cell codes of the same length, so that columns line up.
func (s *screen) paint(c cell) string {
	text := cmp.Or(printable(c.text), "-")
	if !s.colour {
		return text
	}
	code := map[view.Severity]int{view.OK: 32, view.Warning: 33, view.Failure: 31}[c.severity]
	return fmt.Sprintf("\x1b[%dm%s\x1b[39m", cmp.Or(code, 39), text)
}

func (s *screen) line(severity view.Severity, format string, args ...any) {
	fmt.Fprintln(s, s.paint(cell{fmt.Sprintf(format, args...), severity}))
}

// gap starts a paragraph.
func (s *screen) gap() {
	if s.Len() > 0 {
		fmt.Fprintln(s)
	}
}

func (s *screen) table(header string, rows [][]cell) {
	if len(rows) == 0 {
		return
	}
	s.gap()
	table := newTable(s)
	for _, row := range append([][]cell{cells(strings.Split(header, "|")...)}, rows...) {
		texts := make([]string, len(row))
		for i, c := range row {
			texts[i] = s.paint(c)
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	_ = table.Flush() // A buffer takes all.
}

func (s *screen) findings(findings []view.Finding) {
	if len(findings) > 0 {
		s.gap()
	}
	for _, f := range findings {
		fmt.Fprintf(s, "%s%*s%-14s%s\n", s.paint(cell{string(f.Severity), f.Severity}), 9-len(f.Severity), "", f.Check, printable(f.Text()))
		for _, detail := range f.Details {
			fmt.Fprintf(s, "%23s%s\n", "", printable(detail))
		}
		for step := range strings.Lines(f.Remedy) {
			fmt.Fprintf(s, "%23s-> %s\n", "", printable(step))
		}
	}
}

// format is the flag --output. It is empty for people.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if *f = format(tidyName(text)); *f != "json" && *f != "yaml" {
		return errors.New("it must be json or yaml")
	}
	return nil
}

func (f *format) addTo(cmd *cobra.Command) { cmd.Flags().VarP(f, "output", "o", "json or yaml") }

// render returns a report for scripts, or else what draw makes of it.
func render[T statusReport | historyReport | doctorReport](out io.Writer, f format, report T, draw func(*screen)) ([]byte, error) {
	switch f {
	case "json":
		text, err := json.MarshalIndent(report, "", "  ")
		return append(text, '\n'), err
	case "yaml":
		return yaml.Marshal(report)
	default:
		s := newScreen(out)
		draw(s)
		return s.Bytes(), nil
	}
}

func show[T statusReport | historyReport | doctorReport](out io.Writer, f format, report T, draw func(*screen)) error {
	text, err := render(out, f, report, draw)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
