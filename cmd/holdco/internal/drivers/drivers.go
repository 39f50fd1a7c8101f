//go:build linux

package drivers

import (
	"log/slog"

	"holdco/agent/driver"
	"holdco/agent/driver/firecracker"
	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/namespace"
	"holdco/agent/driver/qemu"
	"holdco/agent/image"
	"holdco/cmd/holdco/internal/install"
	"holdco/internal/drivertable"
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
