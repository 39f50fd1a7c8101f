package firecracker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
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
	// maxTemplateMemory is the most memory that a VM may have and still get a template, since making a snapshot writes all of a VM's
	// memory to disk.
	maxTemplateMemory = 4 << 30
	snapshotTimeout   = 10 * time.Minute
)

// templateKey names a template by hashing everything that its snapshot depends on. It includes the host's boot id, because after a
// reboot the processor or kernel may differ, and a crash may have truncated the template's files.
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
		// The rename fails harmlessly if another process has made the same template meanwhile.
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

// The files of a snapshot, besides its disk. In a jail they are in the root folder.
const (
	memoryFile = "memory"
	stateFile  = "state"
)

// saver is the VMM that boots a VM only to snapshot it as a template. Unlike a sandbox's VMM, it may write the snapshot's files.
type saver struct{ vmm }

func (v saver) Jail(dir string, m microvm.Machine) (keeper.Spec, error) {
	spec, err := v.vmm.Jail(dir, m)
	spec.Limits.FileSize = m.Memory
	for _, name := range []string{memoryFile, stateFile} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		spec.Root = append(spec.Root, keeper.Entry{Path: "/" + name, Source: filepath.Join(dir, name), Writable: true})
	}
	return spec, err
}

// save pauses a saver's VM and snapshots it. It copies the snapshot to new files, which no VMM has ever had open for writing.
func save(ctx context.Context, vm *keeper.Handle, dir, to string) error {
	api, err := dialAPI(ctx, vm)
	if err != nil {
		return err
	}
	defer api.Close()
	if err := send(ctx, api, http.MethodPatch, call{"/vm", object{"state": "Paused"}}); err != nil {
		return err
	}
	if err := put(ctx, api, call{"/snapshot/create", object{"snapshot_type": "Full", "snapshot_path": "/" + stateFile, "mem_file_path": "/" + memoryFile}}); err != nil {
		return err
	}
	for _, name := range []string{memoryFile, stateFile, microvm.DiskFile} {
		if err := microvm.CopySparse(filepath.Join(to, name), filepath.Join(dir, name), 0o444); err != nil {
			return err
		}
	}
	return nil
}

// restorer is the VMM that starts a VM from a template's snapshot. It maps the memory file copy-on-write, so VMs can share the file.
type restorer struct {
	vmm
	template string
}

func (v restorer) Disk() string { return filepath.Join(v.template, microvm.DiskFile) }

func (v restorer) Jail(dir string, m microvm.Machine) (keeper.Spec, error) {
	spec, err := v.vmm.Jail(dir, m)
	for _, name := range []string{memoryFile, stateFile} {
		spec.Root = append(spec.Root, keeper.Entry{Path: "/" + name, Source: filepath.Join(v.template, name)})
	}
	return spec, err
}

// Boot loads the snapshot. It overrides no path, since the disks, the tap and the sockets have the same names in every jail.
func (restorer) Boot(ctx context.Context, vm *keeper.Handle, dir string, _ microvm.Machine) error {
	load := object{"snapshot_path": "/" + stateFile, "mem_backend": object{"backend_type": "File", "backend_path": "/" + memoryFile}}
	return launch(ctx, vm, dir, []call{consoleLimit, {"/snapshot/load", load}}, http.MethodPatch, call{"/vm", object{"state": "Resumed"}})
}
