package store

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	// MaxData is the most that Save takes, in bytes.
	MaxData = 16 << 20
	// MaxStored is the most that the data may take once it is compressed. It
	// leaves room for metadata in the 1 MiB of a ConfigMap.
	MaxStored = 960 << 10

	magic      = "baton-store "
	format     = 1
	headerSize = 2*len(token{}) + 8
)

// envelope is what is stored. Format 1 is, in order:
//
//	"baton-store 1\n"
//	32 bytes  SHA-256 of all that follows
//	16 bytes  id
//	16 bytes  claim
//	 8 bytes  writes, big-endian
//	the data, gzipped
//
// Every later format must keep the form of the first line.
type envelope struct {
	id     token // chosen when the store is made
	claim  token // chosen by each Claim
	writes uint64
	data   []byte
}

// newerFormatError means that a later release wrote the store, so deleting the store is the wrong remedy.
type newerFormatError struct{ format uint64 }

func (e newerFormatError) Error() string {
	return fmt.Sprintf("it has format %d, and this release reads format %d", e.format, format)
}

func (e envelope) encode() ([]byte, error) {
	if len(e.data) > MaxData {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(e.data), MaxData)
	}
	var body bytes.Buffer
	body.Write(e.id[:])
	body.Write(e.claim[:])
	body.Write(binary.BigEndian.AppendUint64(nil, e.writes))
	zip := gzip.NewWriter(&body)
	_, err := zip.Write(e.data)
	if err := errors.Join(err, zip.Close()); err != nil {
		return nil, fmt.Errorf("compressing the store: %w", err)
	}
	raw := frame(body.Bytes())
	if len(raw) > MaxStored {
		return nil, fmt.Errorf("%w: %d bytes when compressed, and the limit is %d", ErrTooLarge, len(raw), MaxStored)
	}
	return raw, nil
}

// frame puts the first line and the checksum before a body.
func frame(body []byte) []byte {
	sum := sha256.Sum256(body)
	return append(fmt.Appendf(nil, "%s%d\n%s", magic, format, sum[:]), body...)
}

// unframe checks the first line and the checksum, and returns the body.
func unframe(raw []byte) ([]byte, error) {
	if len(raw) == 0 {
		return nil, errors.New("it is empty")
	}
	line, rest, _ := bytes.Cut(raw, []byte("\n"))
	digits, ours := bytes.CutPrefix(line, []byte(magic))
	version, err := strconv.ParseUint(string(digits), 10, 32)
	switch {
	case !ours || err != nil || version == 0:
		return nil, errors.New("it does not begin as a Baton store does")
	case version > format:
		return nil, newerFormatError{version}
	case len(raw) > MaxStored:
		return nil, fmt.Errorf("it is over the limit of %d bytes", MaxStored)
	case len(rest) < sha256.Size+headerSize:
		return nil, errors.New("it is truncated")
	}
	body := rest[sha256.Size:]
	if sha256.Sum256(body) != [sha256.Size]byte(rest) {
		return nil, errors.New("its checksum does not match, so it was truncated or altered")
	}
	return body, nil
}

func decode(raw []byte) (envelope, error) {
	body, err := unframe(raw)
	if err != nil {
		return envelope{}, err
	}
	e := envelope{id: token(body), claim: token(body[16:]), writes: binary.BigEndian.Uint64(body[32:])}
	zip, err := gzip.NewReader(bytes.NewReader(body[headerSize:]))
	if err == nil {
		e.data, err = io.ReadAll(io.LimitReader(zip, MaxData+1))
	}
	if err != nil {
		return envelope{}, fmt.Errorf("its data does not decompress: %w", err)
	}
	if len(e.data) > MaxData {
		return envelope{}, fmt.Errorf("its data expands past the limit of %d bytes", MaxData)
	}
	return e, nil
}

// decodeNamed decodes a store. Its error gives the store's name, the cause and the remedy.
func decodeNamed(name string, raw []byte) (envelope, error) {
	e, err := decode(raw)
	if err == nil {
		return e, nil
	}
	remedy := "delete it, and this member rejoins as a new voter; do not put back an older copy, which would forget votes"
	if errors.As(err, &newerFormatError{}) {
		remedy = "run the release of Baton that wrote it, or a later one"
	}
	return envelope{}, fmt.Errorf("%w: %s: %w; %s", ErrCorrupt, name, err, remedy)
}
