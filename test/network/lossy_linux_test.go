package network

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"testing"
	"time"
)

func TestTCPRetransmitsWhatALossyPathDrops(t *testing.T) {
	const roundTrip = 10 * time.Millisecond
	path, err := NewLossyPath(t.Context(), roundTrip, 0.05)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	start := time.Now()
	client, server, err := path.Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if took := time.Since(start); took < roundTrip {
		t.Errorf("the handshake took %s, which is less than a round trip", took)
	}
	sent := make([]byte, 400<<10)
	_, _ = rand.Read(sent) // It never fails.
	go func() {
		defer client.Close()
		_, _ = client.Write(sent) // The reader sees what is missing.
	}()
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes arrived: %v", len(got), len(sent), err)
	}
	if path.Dropped.Load() == 0 {
		t.Errorf("none of %d packets was dropped", path.Carried.Load())
	}
}
