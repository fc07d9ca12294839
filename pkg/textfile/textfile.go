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

// Read returns the input as UTF-8. It converts UTF-16 that has a byte order mark, and drops the mark.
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

// commonMistakes are left behind by editors and by pasting. The YAML parser's errors do not name them.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`(?m)^[ \w"-]*:?\x{a0}`), "has a no-break space; type a plain one"},
	{regexp.MustCompile(`(?m)^\t`), "is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; delete it"},
	{regexp.MustCompile(`(?m)^ *//`), "is a // comment; comments start with #"},
}

// YAMLError adds the file's name, and any likely cause, to an error from parsing the file's text.
func YAMLError(name string, text []byte, err error) error {
	for _, mistake := range commonMistakes {
		if at := mistake.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%s: %w\nLine %d %s", name, err, bytes.Count(text[:at[0]], []byte("\n"))+1, mistake.message)
		}
	}
	return fmt.Errorf("%s: %w", name, err)
}
