//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
	"holdco/scheduler"
)

const (
	// slowProbe is when the user is told what the wait is for.
	slowProbe = 2 * time.Second
	// slowFailure tells a boot that hung from a failure that is cheap to find again, and may have been mended.
	slowFailure = time.Minute
)

// choice is the driver that a throwaway sandbox runs on.
type choice struct {
	driver     driver.Driver
	report     *api.Driver
	unenforced []string
}

func strength(isolation string) int {
	return slices.Index([]string{"namespace", "gvisor", "vm"}, isolation)
}

// isolationOf is known before any probe: a driver that is not named for its boundary runs VMs.
func isolationOf(d driver.Driver) string {
	if strength(d.Name()) < 0 {
		return "vm"
	}
	return d.Name()
}

// cacheDir holds what commands that need no node can make again.
func cacheDir(elements ...string) string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return filepath.Join(append([]string{node.DefaultDir("cache")}, elements...)...) // for a service, which has no home
	}
	return filepath.Join(append([]string{dir, "holdco"}, elements...)...)
}

// localDrivers are for sandboxes that end with this process.
func localDrivers(cmd *cobra.Command, log *slog.Logger) ([]driver.Driver, error) {
	guest, err := findProgram(guestProgram)
	if err != nil {
		return nil, err
	}
	return allDrivers(func(name string) driver.Config {
		config := driver.Config{Guest: guest, Hide: privateFolders(cmd), Tied: true, Log: log}
		if name != "namespace" { // which has no cache, and so works without a home
			config.Dir = cacheDir("drivers", name)
		}
		return config
	}), nil
}

// chooseDriver tries the boundary that the profile asks for, then stronger ones, then weaker. It passes
// over a driver that would ignore rules, if another would not.
func chooseDriver(cmd *cobra.Command, only string, s *agent.Throwaway) (choice, error) {
	drivers, err := localDrivers(cmd, s.Log)
	if err != nil {
		return choice{}, err
	}
	asked := strength(cmp.Or(s.Profile.Isolation, "vm"))
	distance := func(d driver.Driver) int {
		if more := strength(isolationOf(d)) - asked; more >= 0 {
			return more
		}
		return 10 + strength(isolationOf(d)) // gVisor enforces less, so it is for those who name it
	}
	slices.SortStableFunc(drivers, func(a, b driver.Driver) int { return distance(a) - distance(b) })
	var fallback choice
	var causes []string
	var unfit error
	for _, d := range drivers {
		if only != "" && d.Name() != only {
			continue
		}
		if err := suits(d, s); err != nil {
			unfit = err
			continue
		}
		report, err := probeOnce(cmd, d, s.Image)
		if err != nil {
			causes = append(causes, d.Name()+": "+err.Error())
			continue
		}
		c := choice{d, report, unenforced(report, s)}
		if !slices.Contains(c.unenforced, "exec") && !slices.Contains(c.unenforced, "fs") {
			return c, nil
		}
		if fallback.driver == nil {
			fallback = c
		}
	}
	switch {
	case cmd.Context().Err() != nil:
		return choice{}, cmd.Context().Err()
	case fallback.driver != nil:
		return fallback, nil
	case causes == nil:
		return choice{}, usageerror.Errorf("%w", unfit)
	}
	return choice{}, errors.New("this machine can't run the sandbox\n" + strings.Join(causes, "\n"))
}

// suits rules a driver out without the cost of a probe.
func suits(d driver.Driver, s *agent.Throwaway) error {
	switch namespace := d.Name() == "namespace"; {
	case len(s.Mounts) > 0 && (!namespace || s.Image != nil):
		return errors.New("--mount works only with the namespace driver and the host's programs; pass the files on standard input instead, as a tar")
	case s.Image != nil && isolationOf(d) != "vm":
		return fmt.Errorf("the %s driver runs only the host's programs; choose another, or pass --image host", d.Name())
	case s.Image == nil && isolationOf(d) == "vm":
		return fmt.Errorf("the %s driver needs an image; make one with `holdco image build debian --output DIR`, and pass --image DIR", d.Name())
	}
	return nil
}

// unenforced counts the rules of every layer.
func unenforced(report *api.Driver, s *agent.Throwaway) []string {
	wiring := &wire.Wiring{}
	for _, layer := range s.Layers {
		wiring.Rules = append(wiring.Rules, layer.Rules...)
	}
	return scheduler.Unenforced(report, &wire.Sandbox{Info: &api.Sandbox{Profile: s.Profile}, Wiring: wiring})
}

// verdict is what a probe found. It holds while Conditions stay the same.
type verdict struct {
	Conditions string
	Report     *api.Driver
	Problem    string
}

// probeOnce remembers what a trial sandbox showed. A trial costs more than the run itself, and finding a KVM that
// runs no kernel takes a long wait.
func probeOnce(cmd *cobra.Command, d driver.Driver, image *driver.Image) (*api.Driver, error) {
	var old verdict
	if text, err := os.ReadFile(verdictFile(d)); err != nil || json.Unmarshal(text, &old) != nil || old.Conditions != conditions(image) {
		slow := time.AfterFunc(slowProbe, func() { note(cmd, "Trying the %s driver; the answer is remembered", d.Name()) })
		defer slow.Stop()
		return probeAfresh(cmd.Context(), d, image)
	}
	if old.Report == nil {
		return nil, fmt.Errorf("%s\n`holdco doctor --image` tries it again", old.Problem)
	}
	return old.Report, nil
}

func probeAfresh(ctx context.Context, d driver.Driver, image *driver.Image) (*api.Driver, error) {
	began := time.Now()
	report, err := d.Probe(ctx, image)
	if errors.Is(err, driver.ErrNeedsImage) || ctx.Err() != nil {
		return report, err
	}
	switch {
	case err == nil:
		remember(d, verdict{Conditions: conditions(image), Report: report})
	case image != nil && time.Since(began) > slowFailure:
		remember(d, verdict{Conditions: conditions(image), Problem: err.Error()})
	default:
		remember(d, verdict{}) // which fits no conditions
	}
	return report, err
}

// remember may fail, which only costs the next run another probe.
func remember(d driver.Driver, v verdict) {
	if text, err := json.Marshal(v); err == nil && os.MkdirAll(cacheDir("probes"), 0o700) == nil {
		_ = renameio.WriteFile(verdictFile(d), text, 0o600)
	}
}

func verdictFile(d driver.Driver) string { return cacheDir("probes", d.Name()+".json") }

// conditions changes with whatever could change a probe's answer.
func conditions(image *driver.Image) string {
	parts, files := []any{os.Getenv("PATH"), os.Geteuid(), keeper.Enforces()}, []string{"/proc/self/exe"}
	for _, path := range []string{"/proc/sys/kernel/random/boot_id", "/proc/self/cgroup", "/proc/self/uid_map", "/proc/sys/user/max_user_namespaces"} {
		text, _ := os.ReadFile(path) // missing is a condition too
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
