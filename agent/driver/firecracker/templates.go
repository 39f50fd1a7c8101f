package firecracker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
)

const (
	// templatesFolder is in the driver's cache. It has a folder for each template: the snapshot of a freshly booted VM,
	// from which VMs of the same size and image start.
	templatesFolder = "templates"
	maxTemplates    = 8
	// maxTemplateMemory is the largest VM that gets a template, since making a snapshot writes all of a VM's memory to disk.
	maxTemplateMemory = 4 << 30
	snapshotTimeout   = 10 * time.Minute
)

// start restores the VM from a template if it can, and otherwise boots it. If a template fails and a boot works, this
// process does not try that template again.
func (d *firecracker) start(ctx context.Context, s driver.Spec, program vmm) (driver.Instance, error) {
	m, err := microvm.MachineFor(s)
	if err != nil {
		return nil, err
	}
	files := []string{program.path, d.Config.Guest, s.Image.Kernel, s.Image.Modules, s.Image.Root}
	if s.Builtin != "" {
		drive, err := d.BuiltinDrive(ctx, s.Builtin)
		if err != nil {
			return nil, err
		}
		files = append(files, drive)
	}
	key, err := templateKey(m, files...)
	if _, failed := d.failedTemplates.Load(key); err != nil || failed || m.Memory > maxTemplateMemory {
		return d.Host.Start(ctx, s, program)
	}
	template := filepath.Join(d.Config.Dir, templatesFolder, key)
	vm, cause := d.restore(ctx, s, restorer{program, template})
	if cause == nil || ctx.Err() != nil {
		return vm, cause
	}
	if vm, err = d.Host.Start(ctx, s, program); err == nil {
		d.failedTemplates.Store(key, nil)
		d.Config.Log.Warn("a VM could not start from a snapshot, so those like it will boot cold", "cause", errors.Join(cause, os.RemoveAll(template)))
	}
	return vm, err
}

func (d *firecracker) restore(ctx context.Context, s driver.Spec, from restorer) (driver.Instance, error) {
	if err := d.ensureTemplate(ctx, s, from); err != nil {
		return nil, fmt.Errorf("making a template: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, d.probeTimeout)
	defer cancel()
	return d.Host.Start(ctx, s, from)
}

// templateKey hashes everything that a snapshot depends on. The host's boot id stands for its processor and kernel, and
// also ensures that no template is used after a crash that may have truncated its files.
func templateKey(m microvm.Machine, files ...string) (string, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	fmt.Fprintln(sum, string(boot), calls(m), m.Disk)
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(sum, "%q %d %d\n", file, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%.12x", sum.Sum(nil)), nil
}

// ensureTemplate makes the template if it is missing. It makes one at a time, so sandboxes that start together share the work.
func (d *firecracker) ensureTemplate(ctx context.Context, s driver.Spec, r restorer) error {
	use := func() error { return os.Chtimes(r.template, time.Time{}, time.Now()) }
	if use() == nil {
		return nil
	}
	select {
	case d.templateLock <- struct{}{}:
		defer func() { <-d.templateLock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if use() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	return d.WithTemplate(ctx, s, saver{r.vmm}, func(vm *keeper.Handle, dir string) error {
		made, parent := filepath.Join(dir, "template"), filepath.Dir(r.template)
		if err := errors.Join(os.Mkdir(made, 0o700), os.MkdirAll(parent, 0o700)); err != nil {
			return err
		}
		if err := errors.Join(save(ctx, vm, dir, made), evict(parent, maxTemplates-1)); err != nil {
			return err
		}
		// Another process may have made it meanwhile.
		if err := os.Rename(made, r.template); err != nil && use() != nil {
			return err
		}
		return nil
	})
}

// evict removes all but the most recently used templates. A running VM is unaffected, since it keeps its template's files open.
func evict(parent string, keep int) error {
	entries, err := os.ReadDir(parent)
	var templates []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			templates = append(templates, info)
		}
	}
	slices.SortFunc(templates, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range templates[min(keep, len(templates)):] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(parent, old.Name())))
	}
	return err
}
