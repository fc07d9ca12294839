package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
)

func TestPingsAreConfiguredBeforeAnyClientIsMadeUnlessTheOperatorDidSo(t *testing.T) {
	t.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "")
	t.Setenv("HTTP2_PING_TIMEOUT_SECONDS", "9")
	cmd := clusterCommand(slog.New(slog.DiscardHandler))
	cmd.SetArgs([]string{
		"--replica=a", "--replica-address=127.0.0.1:1", "--identity-dir=" + t.TempDir(), "--kubeconfig=" + filepath.Join(t.TempDir(), "absent"),
	})
	if err := cmd.Execute(); err == nil {
		t.Fatal("the command ran without its kubeconfig")
	}
	if idle, ping := os.Getenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS"), os.Getenv("HTTP2_PING_TIMEOUT_SECONDS"); idle != "2" || ping != "9" {
		t.Errorf("the idle and ping timeouts are %q and %q, want 2 and 9", idle, ping)
	}
}
