//go:build linux

package drivers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/install"
)

const (
	// slowProbe is how long a probe may take before the user is told what the wait is for.
	slowProbe = 2 * time.Second
	// slowFailure is how long a failed boot must have taken for the failure to be cached. A quick failure is cheap to
	// repeat, and the user may have fixed its cause.
	slowFailure = time.Minute
)

// ErrDeadKVM means that /dev/kvm opens but can't run a kernel.
var ErrDeadKVM = errors.New("/dev/kvm opens, but a kernel did not boot on it, as on many nested hosts; " +
	"use bare metal or a cloud machine with nested virtualization, or make do with qemu's emulation")

// Results holds the result of each driver's probe, by the driver's name.
type Results map[string]Result

// Result is what a driver's probe returned.
type Result struct {
	Report *api.Driver
	Err    error
}

// ProbeAll probes every driver afresh, and caches the result of each probe that boots a VM. img may be nil. If /dev/kvm opens but
// can't run a kernel, QEMU finds that out in seconds while Firecracker would wait for its timeout, so QEMU is probed before it.
func ProbeAll(ctx context.Context, all []driver.Driver, img *driver.Image, stderr io.Writer) Results {
	results := Results{}
	for _, d := range slices.Backward(all) {
		var r Result
		switch {
		case img == nil || !runsVMs(d):
			r.Report, r.Err = d.Probe(ctx, nil)
		case results.DeadKVM():
			if _, r.Err = d.Probe(ctx, nil); errors.Is(r.Err, driver.ErrNeedsImage) {
				r.Err = ErrDeadKVM
				writeCache(d, cacheEntry{Conditions: conditions(img), Problem: r.Err.Error()})
			}
		default:
			console.Note(stderr, "Booting a VM on %s", d.Name())
			r.Report, r.Err = probeAndCache(ctx, d, img)
		}
		results[d.Name()] = r
	}
	return results
}

// DeadKVM reports whether /dev/kvm opens but can't run a kernel. The sign of that is that QEMU fell back on emulation.
func (r Results) DeadKVM() bool {
	return r["qemu"].Err == nil && r["qemu"].Report.GetEmulated() && microvm.CheckKVM() == nil
}

// cacheEntry is the stored result of a probe. Conditions is a fingerprint of the machine at the time, and the entry is valid only
// while that fingerprint is unchanged.
type cacheEntry struct {
	Conditions string
	Report     *api.Driver
	Problem    string
}

// cachedProbe probes a driver unless the cache has a valid result. Results are cached because a probe starts a trial sandbox, which
// takes longer than a typical `holdco run`, and because it waits a long time if KVM doesn't work.
func cachedProbe(ctx context.Context, d driver.Driver, image *driver.Image, stderr io.Writer) (*api.Driver, error) {
	var cached cacheEntry
	text, err := os.ReadFile(cacheFile(d))
	if err != nil || json.Unmarshal(text, &cached) != nil || cached.Conditions != conditions(image) {
		slow := time.AfterFunc(slowProbe, func() { console.Note(stderr, "Trying the %s driver; the answer is remembered", d.Name()) })
		defer slow.Stop()
		return probeAndCache(ctx, d, image)
	}
	if cached.Report == nil {
		return nil, fmt.Errorf("%s\n`holdco doctor --image` tries it again", cached.Problem)
	}
	return cached.Report, nil
}

func probeAndCache(ctx context.Context, d driver.Driver, image *driver.Image) (*api.Driver, error) {
	began := time.Now()
	report, err := d.Probe(ctx, image)
	switch {
	case errors.Is(err, driver.ErrNeedsImage) || ctx.Err() != nil:
	case err == nil:
		writeCache(d, cacheEntry{Conditions: conditions(image), Report: report})
	case image != nil && time.Since(began) > slowFailure:
		writeCache(d, cacheEntry{Conditions: conditions(image), Problem: err.Error()})
	default:
		writeCache(d, cacheEntry{}) // An empty entry is never valid, so this erases an earlier result.
	}
	return report, err
}

// writeCache ignores errors, since a missing entry only costs the next run another probe.
func writeCache(d driver.Driver, entry cacheEntry) {
	if text, err := json.Marshal(entry); err == nil && os.MkdirAll(install.CacheDir("probes"), 0o700) == nil {
		_ = renameio.WriteFile(cacheFile(d), text, 0o600)
	}
}

func cacheFile(d driver.Driver) string { return install.CacheDir("probes", d.Name()+".json") }

// conditions returns a fingerprint of what is likely to change a probe's result: the machine's boot, this process's PATH, user and
// cgroups, and the sizes of this program and of the image.
func conditions(image *driver.Image) string {
	parts, files := []any{os.Getenv("PATH"), os.Geteuid(), keeper.Enforces()}, []string{"/proc/self/exe"}
	for _, path := range []string{"/proc/sys/kernel/random/boot_id", "/proc/self/cgroup", "/proc/self/uid_map", "/proc/sys/user/max_user_namespaces"} {
		text, _ := os.ReadFile(path) // A missing file counts as empty.
		parts = append(parts, string(text))
	}
	if image != nil {
		files = append(files, image.Root)
	}
	for _, path := range files {
		if info, err := os.Stat(path); err == nil {
			parts = append(parts, info.Size())
		}
	}
	return fmt.Sprintln(parts...)
}
