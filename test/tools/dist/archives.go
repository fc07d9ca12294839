package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path"
	"path/filepath"
	"time"
)

// entry is a file in an archive. It has no time or owner, so that the same commit always gives the same checksum.
type entry struct {
	name string
	mode int64
	data []byte
}

func (r release) packProgram(name, program string) error {
	license, licenseErr := os.ReadFile(filepath.Join(r.root, "LICENSE"))
	data, err := os.ReadFile(program)
	if err := errors.Join(licenseErr, err); err != nil {
		return err
	}
	return r.pack(name, []entry{{filepath.Base(program), 0o755, data}, {"LICENSE", 0o644, license}})
}

func (r release) pack(name string, entries []entry) error {
	write := writeTarball
	if path.Ext(name) == ".zip" {
		write = writeZip
	}
	var out bytes.Buffer
	if err := write(&out, entries); err != nil {
		return err
	}
	return r.writeFile(name, out.Bytes())
}

func writeTarball(out *bytes.Buffer, entries []entry) error {
	compressed := gzip.NewWriter(out)
	w := tar.NewWriter(compressed)
	for _, e := range entries {
		if err := w.WriteHeader(&tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.data))}); err != nil {
			return err
		}
		if _, err := w.Write(e.data); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), compressed.Close())
}

func writeZip(out *bytes.Buffer, entries []entry) error {
	w := zip.NewWriter(out)
	for _, e := range entries {
		file, err := w.CreateHeader(&zip.FileHeader{Name: e.name, Method: zip.Deflate, Modified: time.Date(1980, 1, 2, 0, 0, 0, 0, time.UTC)}) // The zero time is no valid date here.
		if err != nil {
			return err
		}
		if _, err := file.Write(e.data); err != nil {
			return err
		}
	}
	return w.Close()
}
