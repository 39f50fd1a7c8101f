//go:build linux

package drivers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/driver/firecracker"
	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/namespace"
	"holdco/agent/driver/qemu"
	"holdco/agent/image"
	"holdco/api"
	"holdco/cmd/holdco/internal/install"
	"holdco/internal/drivertable"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
	"holdco/scheduler"
)

var constructors = map[string]func(driver.Config) driver.Driver{
	"firecracker": firecracker.New, "qemu": qemu.New, "gvisor": gvisor.New, "namespace": namespace.New,
}

// All constructs every driver, in the order of drivertable.Names. It fills in config's Guest, and takes each driver's
// Dir from cacheDir.
func All(config driver.Config, cacheDir func(name string) string) (all []driver.Driver, err error) {
	if config.Guest, err = install.FindProgram(install.GuestProgram); err != nil {
		return nil, err
	}
	for _, name := range drivertable.Names {
		config.Dir = cacheDir(name)
		all = append(all, constructors[name](config))
	}
	return all, nil
}

// Local constructs every driver for a command that runs no agent. Their sandboxes end with this process.
func Local(dataDir string, log *slog.Logger) ([]driver.Driver, error) {
	return All(driver.Config{Hide: install.PrivateDirs(dataDir), Tied: true, Log: log}, func(name string) string {
		if name == "namespace" { // This driver needs no cache, so it also works for a user with no home folder.
			return ""
		}
		return install.CacheDir("drivers", name)
	})
}

// BootFiles returns the files that a VM driver boots, or nil if built is nil.
func BootFiles(built *image.Built) *driver.Image {
	if built == nil {
		return nil
	}
	return &driver.Image{Root: built.Root, Kernel: built.Kernel, Modules: built.Modules}
}

func runsVMs(d driver.Driver) bool { return drivertable.Isolation(d.Name()) == "vm" }

// Choice is the driver that a throwaway sandbox runs on.
type Choice struct {
	Driver driver.Driver
	// Report is the result of the driver's probe.
	Report *api.Driver
	// Unenforced lists the sandbox's limits and kinds of rule that the driver ignores.
	Unenforced []string
}

// Choose picks the driver for a throwaway sandbox: the first that works, starting with those nearest to the profile's isolation. A
// driver that would ignore exec or file rules is the last resort. If only is not empty, it names the one driver to try.
func Choose(ctx context.Context, candidates []driver.Driver, only string, s *agent.Throwaway, stderr io.Writer) (Choice, error) {
	mismatch := func(d driver.Driver) int {
		return drivertable.Mismatch(drivertable.Isolation(d.Name()), cmp.Or(s.Profile.Isolation, "vm"))
	}
	slices.SortFunc(candidates, func(a, b driver.Driver) int {
		return cmp.Or(mismatch(a)-mismatch(b), drivertable.Preference(a.Name())-drivertable.Preference(b.Name()))
	})
	var fallback Choice
	var causes []string
	var unfit error
	for _, d := range candidates {
		if only != "" && d.Name() != only {
			continue
		}
		if err := checkFit(d, s); err != nil {
			unfit = err
			continue
		}
		report, err := cachedProbe(ctx, d, s.Image, stderr)
		if err != nil {
			causes = append(causes, d.Name()+": "+err.Error())
			continue
		}
		c := Choice{d, report, unenforced(report, s)}
		if !slices.Contains(c.Unenforced, "exec") && !slices.Contains(c.Unenforced, "fs") {
			return c, nil
		}
		if fallback.Driver == nil {
			fallback = c
		}
	}
	switch {
	case ctx.Err() != nil:
		return Choice{}, ctx.Err()
	case fallback.Driver != nil:
		return fallback, nil
	case causes == nil:
		return Choice{}, usageerror.Errorf("%w", unfit)
	}
	return Choice{}, errors.New("this machine can't run the sandbox\n" + strings.Join(causes, "\n"))
}

// checkFit returns an error if a driver can't support the sandbox's image or mounts, so that Choose need not probe that driver.
func checkFit(d driver.Driver, s *agent.Throwaway) error {
	switch {
	case len(s.Mounts) > 0 && (d.Name() != "namespace" || s.Image != nil):
		return errors.New("--mount works only with the namespace driver and the host's programs; pass the files on standard input instead, as a tar")
	case s.Image != nil && !runsVMs(d):
		return fmt.Errorf("the %s driver runs only the host's programs; choose another, or pass --image host", d.Name())
	case s.Image == nil && runsVMs(d):
		return fmt.Errorf("the %s driver needs an image; make one with `holdco image build debian --output DIR`, and pass --image DIR", d.Name())
	}
	return nil
}

// unenforced asks package scheduler which of the sandbox's limits and rules, from every layer, the driver would ignore.
func unenforced(report *api.Driver, s *agent.Throwaway) []string {
	wiring := &wire.Wiring{}
	for _, layer := range s.Layers {
		wiring.Rules = append(wiring.Rules, layer.Rules...)
	}
	return scheduler.Unenforced(report, &wire.Sandbox{Info: &api.Sandbox{Profile: s.Profile}, Wiring: wiring})
}

// Shortfall returns a warning about the isolation, limits and rules that the profile asks for and the chosen driver does not give,
// or "" if nothing is missing. A weaker isolation is not mentioned if acceptWeaker is true.
func (c Choice) Shortfall(profile *api.Profile, acceptWeaker bool) string {
	var lacks []string
	asked := cmp.Or(profile.Isolation, "vm")
	if !acceptWeaker && drivertable.Weaker(c.Report.Isolation, asked) {
		lacks = append(lacks, fmt.Sprintf("the boundary is %s, not %s", DescribeIsolation(c.Report.Isolation), asked))
	}
	if len(c.Unenforced) > 0 {
		lacks = append(lacks, fmt.Sprintf("not enforced by the %s driver here: %s", c.Report.Name, strings.Join(c.Unenforced, ", ")))
	}
	return strings.Join(lacks, "; ")
}
