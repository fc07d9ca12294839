package guard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// The names in a guard's volume.
const (
	// Gate is the subPath that the application's containers mount. It is a link
	// to the folder of facts while they may start, and to itself while they may not.
	// The kubelet cannot resolve the latter, and so creates no container, even
	// while the guard is dead.
	Gate = "gate"

	factsDir   = "facts"
	recordFile = "record"
)

const (
	recordVersion = 1
	// recordSize is fixed, so that a write in place needs no new space on a full disk.
	recordSize = 2048
)

// record is what a guard stores, for its next run and for its probe.
type record struct {
	Version int `json:"version"`
	// Boot names the boot whose clock State is on.
	Boot     string   `json:"boot"`
	State    State    `json:"state"`
	Cluster  string   `json:"cluster,omitempty"`
	Replicas []string `json:"replicas,omitempty"`
	// Why says why the application may not run.
	Why string `json:"why,omitempty"`
}

// volume is a guard's emptyDir.
type volume string

func (v volume) path(names ...string) string {
	return filepath.Join(string(v), filepath.Join(names...))
}

func (v volume) has(name string) bool {
	_, err := os.Stat(v.path(name))
	return err == nil
}

// load never fails: of a damaged record it assumes that the application runs with no lease.
func (v volume) load(boot string) record {
	var r record
	data, err := os.ReadFile(v.path(recordFile))
	if !errors.Is(err, fs.ErrNotExist) && (json.Unmarshal(data, &r) != nil || r.Version != recordVersion) {
		r = record{State: State{Started: true}}
	}
	if r.Boot != boot {
		r.State.rebooted()
	}
	r.Version, r.Boot = recordVersion, boot
	return r
}

func (v volume) save(r record, durably bool) error {
	data, _ := json.Marshal(r) // Strings and numbers always encode.
	file, err := os.OpenFile(v.path(recordFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(data, bytes.Repeat([]byte{' '}, max(recordSize-len(data), 0))...))
	if err == nil && durably {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (v volume) setGate(open bool) error {
	target, fresh := Gate, v.path(Gate+".new")
	if open {
		target = factsDir
	}
	if now, _ := os.Readlink(v.path(Gate)); now == target {
		return nil
	}
	_ = os.Remove(fresh) // Symlink reports a failure.
	if err := os.Symlink(target, fresh); err != nil {
		return err
	}
	return os.Rename(fresh, v.path(Gate))
}

// publish writes the facts that the application may read, each at once.
func (v volume) publish(group string, r record) error {
	if err := os.MkdirAll(v.path(factsDir), 0o755); err != nil {
		return err
	}
	for name, value := range map[string]string{
		"cluster": r.Cluster, "group": group, "seat": strconv.Itoa(r.State.Claim.Seat), "term": strconv.FormatUint(r.State.Claim.Term, 10),
	} {
		fresh := v.path(name + ".new")
		if err := os.WriteFile(fresh, []byte(value), 0o644); err != nil {
			return err
		}
		if err := os.Rename(fresh, v.path(factsDir, name)); err != nil {
			return err
		}
	}
	return nil
}

// OptsOut reads the value of the annotation baton.dev/guard.
func OptsOut(value string) bool {
	on, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(value)))
	return err == nil && !on
}

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("the guard runs only on Linux: %w", err)
	}
	return string(bytes.TrimSpace(id)), nil
}
