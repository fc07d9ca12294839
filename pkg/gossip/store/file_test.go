package store_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/gossip/store"
)

func openFile(t *testing.T, path string) *store.File {
	f := store.NewFile(path)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func fileBackend(t *testing.T) backend {
	path := filepath.Join(t.TempDir(), "new directory", "state")
	last := openFile(t, path)
	return backend{
		open: func() store.Store {
			must(t, last.Close())
			last = openFile(t, path)
			return last
		},
		read: func() []byte {
			raw, err := os.ReadFile(path)
			must(t, err)
			return raw
		},
		write:  func(raw []byte) { must(t, os.WriteFile(path, raw, 0o600)) },
		remove: func() { must(t, os.Remove(path)) },
	}
}

func TestAStateFileHasOneWriterUnderAnyName(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "link")
	first := openFile(t, path)
	saved(t, first, "votes")
	must(t, os.Symlink(path, link))
	for _, name := range []string{path, link} {
		second := openFile(t, name)
		if _, err := second.Claim(t.Context()); err == nil || !strings.Contains(err.Error(), "in use by another process") {
			t.Errorf("claiming %s: %v", name, err)
		}
		wantData(t, second, "votes")
	}
	must(t, first.Close())
	saved(t, openFile(t, link), "through the link")
	wantData(t, first, "through the link")
}

func TestALinkToAMissingStateFileIsNotClaimedAsNew(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(filepath.Join(t.TempDir(), "unmounted", "state"), link))
	if _, err := openFile(t, link).Claim(t.Context()); err == nil || !strings.Contains(err.Error(), "following the link") {
		t.Errorf("got %v", err)
	}
}

func TestAStateFileIsPrivateAndLeavesOnlyItsLockBesideIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	s := saved(t, openFile(t, path), "1")
	must(t, os.Chmod(path, 0o644))
	must(t, s.Save(t.Context(), []byte("2")))
	info, err := os.Stat(path)
	must(t, err)
	if entries, _ := os.ReadDir(filepath.Dir(path)); info.Mode() != 0o600 || len(entries) != 2 {
		t.Errorf("the mode is %s, and the directory has %v", info.Mode(), entries)
	}
}
