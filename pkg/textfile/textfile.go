// Package textfile reads the files that people type, however their editor saved them.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 8 << 20

// Read returns a file as UTF-8, whatever its byte order mark says that it is.
func Read(name string, in io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxSize>>20)
	}
	return text, nil
}

// ReadFile is Read for a path.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, file)
}

// slips are what editors and pasting leave behind, and the YAML parser's errors do not name.
var slips = []struct {
	pattern *regexp.Regexp
	says    string
}{
	{regexp.MustCompile(`(?m)^[ \w"-]*:?\x{a0}`), "has a no-break space; type a plain one"},
	{regexp.MustCompile(`(?m)^\t`), "is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; delete it"},
	{regexp.MustCompile(`(?m)^ *//`), "is a // comment; comments start with #"},
}

// YAMLError is err, from parsing a file's text, with the file's name and any likely cause.
func YAMLError(name string, text []byte, err error) error {
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%s: %w\nLine %d %s", name, err, bytes.Count(text[:at[0]], []byte("\n"))+1, slip.says)
		}
	}
	return fmt.Errorf("%s: %w", name, err)
}
