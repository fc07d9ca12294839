package install

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"
)

// A writePolicy says what happens to a file that exists with other contents.
type writePolicy int

const (
	// overwrite is for a file whose new contents include the user's edits, or that users never edit.
	overwrite writePolicy = iota
	// generated files are replaced. One that is not as init last wrote it is backed up first.
	generated
	// createOnly files belong to the user, and are left alone.
	createOnly
	// private files hold keys. They are always backed up, and only their owner can read them.
	private
)

type file struct {
	path   string
	data   []byte
	policy writePolicy
}

// Written is a file that a save has changed.
type Written struct {
	Path string
	// Backup is where its earlier contents are, if the user may have edited them.
	Backup string
}

// writeFiles writes the files in order, and returns those that changed, also after an error.
// checksums lists the generated files as they were last written.
func writeFiles(files []file, checksums []byte) (written []Written, _ error) {
	for _, f := range files {
		old, err := os.ReadFile(f.path)
		change := Written{Path: f.path}
		backup := f.path + "." + fingerprint(old) + ".old"
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = nil
		case err != nil:
		case f.policy == createOnly || bytes.Equal(old, f.data):
			continue
		case f.policy == private:
			// The new file inherits the mode of the one that it replaces.
			err = errors.Join(f.writeAtomically(backup, old), os.Chmod(f.path, 0o600))
		case f.policy == generated && !hasChecksumOf(checksums, old):
			change.Backup, err = backup, f.writeAtomically(backup, old)
		}
		if err == nil {
			err = f.writeAtomically(f.path, f.data)
		}
		if err != nil {
			return written, err
		}
		written = append(written, change)
	}
	return written, nil
}

func (f file) writeAtomically(path string, data []byte) error {
	dirMode, fileMode := fs.FileMode(0o755), fs.FileMode(0o644)
	if f.policy == private {
		dirMode, fileMode = 0o700, 0o600
	}
	if err := os.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	return maybe.WriteFile(path, data, fileMode)
}

// listChecksums describes the generated files under dir, in the format of sha256sum.
func listChecksums(dir string, files []file) (list []byte) {
	for _, f := range files {
		if name, err := filepath.Rel(dir, f.path); err == nil && f.policy == generated {
			list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(f.data), filepath.ToSlash(name))
		}
	}
	return list
}

// hasChecksumOf also accepts data whose line endings Git has converted for Windows.
func hasChecksumOf(list, data []byte) bool {
	has := func(data []byte) bool { return bytes.Contains(list, fmt.Appendf(nil, "%x ", sha256.Sum256(data))) }
	return has(data) || has(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))
}
