package guest

import (
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// commonFiles are what nearly any command reads first.
var commonFiles = []string{"/bin/sh", "/etc/ld.so.cache", "/lib*/ld-*.so.*", "/lib*/libc.so.6", "/lib/*-linux-gnu/libc.so.6"}

// Prepare implements channel.Guest. It fills the page cache before a snapshot, so all VMs restored from that snapshot share
// the pages.
func (in *Init) Prepare() error {
	for _, pattern := range commonFiles {
		paths, _ := filepath.Glob(pattern) // fails only on a bad pattern
		for _, path := range paths {
			preload(path, 4<<20)
		}
	}
	preload(channel.BuiltinBinary, 64<<20)
	in.mu.Lock()
	defer in.mu.Unlock()
	written, err := in.writeStores(nil)
	if err == nil {
		in.prepared = &written
	}
	return err
}

// preload reads a file into the page cache. It ignores errors, which the command that needs the file will report.
func preload(path string, most int64) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	if f, err := os.Open(path); err == nil {
		_, _ = io.CopyN(io.Discard, f, most)
		f.Close()
	}
}

// Wake implements channel.Guest. It does nothing outside a VM, since other sandboxes use the host's clock and randomness.
func (in *Init) Wake(now time.Time, seed []byte) error {
	if !in.config.SetClock {
		return nil
	}
	if err := setClock(now); err != nil {
		return err
	}
	random, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer random.Close()
	// A write only mixes the seed into the pool, which the generator might not use for up to a minute. So force a reseed,
	// which the kernel allows only after the pool has been credited with entropy.
	_, err = random.Write(seed)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(random.Fd()), unix.RNDADDTOENTCNT, 256)
	}
	if err == nil {
		err = unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0)
	}
	return os.NewSyscallError("reseeding", err)
}

func setClock(now time.Time) error {
	spec := unix.NsecToTimespec(now.UnixNano())
	return os.NewSyscallError("setting the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &spec))
}
