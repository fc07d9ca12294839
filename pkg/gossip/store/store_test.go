package store_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/baton-k8s/baton/pkg/gossip/store"
)

// backend is a store that does not exist yet, with the ways in which an operator can tamper with it.
type backend struct {
	// open returns another writer, as after a restart or a change of leader.
	open   func() store.Store
	read   func() []byte
	write  func([]byte)
	remove func()
}

func onEachBackend(t *testing.T, test func(*testing.T, backend)) {
	t.Run("file", func(t *testing.T) { test(t, fileBackend(t)) })
	t.Run("kubernetes", func(t *testing.T) { test(t, kubernetesBackend(t)) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

func claim(t *testing.T, s store.Store) store.Snapshot {
	t.Helper()
	snapshot, err := s.Claim(t.Context())
	must(t, err)
	return snapshot
}

// saved returns a writer that has claimed the store and saved data.
func saved(t *testing.T, s store.Store, data string) store.Store {
	t.Helper()
	claim(t, s)
	must(t, s.Save(t.Context(), []byte(data)))
	return s
}

func wantData(t *testing.T, s store.Store, want string) {
	t.Helper()
	if got, err := store.Load(t.Context(), s); err != nil || string(got.Data) != want {
		t.Fatalf("the store has %q, %v; want %q", got.Data, err, want)
	}
}

func TestDataAndUIDOutlastTheWriterButNotTheStore(t *testing.T) {
	onEachBackend(t, func(t *testing.T, m backend) {
		s := m.open()
		if got, err := store.Load(t.Context(), s); err != nil || got.UID != "" || got.Data != nil {
			t.Fatalf("an absent store loads as %+v, %v", got, err)
		}
		wantErr(t, "saving before claiming", s.Save(t.Context(), nil), store.ErrClaimLost)
		first := claim(t, s)
		if first.UID == "" || len(first.Data) != 0 {
			t.Fatalf("a new store is %+v", first)
		}
		must(t, s.Save(t.Context(), []byte("votes")))
		if got := claim(t, m.open()); got.UID != first.UID || string(got.Data) != "votes" {
			t.Errorf("the next writer finds %+v", got)
		}
		wantData(t, s, "votes")
		m.remove()
		if got := claim(t, m.open()); got.UID == first.UID || len(got.Data) != 0 {
			t.Errorf("after deletion the store is %+v", got)
		}
	})
}

func TestAnEarlierWriterCannotSaveAfterAClaim(t *testing.T) {
	onEachBackend(t, func(t *testing.T, m backend) {
		old := saved(t, m.open(), "old")
		next := m.open()
		claim(t, next)
		wantErr(t, "saving", old.Save(t.Context(), []byte("late")), store.ErrClaimLost)
		wantData(t, next, "old")
		must(t, next.Save(t.Context(), []byte("new")))
	})
}

func TestAWriterNoticesARollbackOrADeletionAndMayClaimAgain(t *testing.T) {
	onEachBackend(t, func(t *testing.T, m backend) {
		s := saved(t, m.open(), "1")
		backup := m.read()
		must(t, s.Save(t.Context(), []byte("2")))
		latest := m.read()
		m.write(backup)
		wantErr(t, "saving after a rollback", s.Save(t.Context(), []byte("3")), store.ErrClaimLost)
		m.write(latest)
		wantErr(t, "saving after losing the claim", s.Save(t.Context(), []byte("3")), store.ErrClaimLost)

		saved(t, s, "4")
		m.remove()
		wantErr(t, "saving after a deletion", s.Save(t.Context(), []byte("5")), store.ErrClaimLost)
		wantData(t, s, "")
	})
}

func TestADamagedStoreIsNeitherNewNorOverwritten(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"truncated": func(raw []byte) []byte { return raw[:len(raw)-1] },
		"newer":     func(raw []byte) []byte { return bytes.Replace(raw, []byte("store 1"), []byte("store 2"), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			onEachBackend(t, func(t *testing.T, m backend) {
				s := saved(t, m.open(), "votes")
				damaged := damage(m.read())
				m.write(damaged)
				err := s.Save(t.Context(), []byte("more"))
				wantErr(t, "Save", err, store.ErrClaimLost)
				wantErr(t, "Save", err, store.ErrCorrupt)
				_, err = store.Load(t.Context(), s)
				wantErr(t, "Load", err, store.ErrCorrupt)
				_, err = m.open().Claim(t.Context())
				wantErr(t, "Claim", err, store.ErrCorrupt)
				if !bytes.Equal(m.read(), damaged) {
					t.Error("the damaged store was overwritten")
				}
			})
		})
	}
}

func TestDataOverALimitIsRefusedAndDataUnderItFits(t *testing.T) {
	noise := make([]byte, store.MaxStored)
	_, _ = rand.Read(noise)
	onEachBackend(t, func(t *testing.T, m backend) {
		s := saved(t, m.open(), "votes")
		wantErr(t, "incompressible", s.Save(t.Context(), noise), store.ErrTooLarge)
		wantErr(t, "compressible", s.Save(t.Context(), make([]byte, store.MaxData+1)), store.ErrTooLarge)
		wantData(t, s, "votes")
		for _, data := range [][]byte{noise[1024:], make([]byte, store.MaxData)} {
			must(t, s.Save(t.Context(), data))
			if got, err := store.Load(t.Context(), s); err != nil || !bytes.Equal(got.Data, data) {
				t.Errorf("%d bytes came back as %d, %v", len(data), len(got.Data), err)
			}
		}
	})
}
