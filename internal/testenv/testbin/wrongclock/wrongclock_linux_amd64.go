// Package wrongclock shifts the wall clock of the program that imports it, and leaves its monotonic clock alone, as
// a wrong or a stepped clock does. Only testbin.WrongClock links it. Nothing outside a process can do this: a time
// namespace does not shift the wall clock, and Go reads it without libc.
package wrongclock

import (
	"os"
	"syscall"
	"unsafe"
)

//nolint:unused // The assembly reads these.
var (
	// shift points at the number of seconds to add, in a file that a test may write to at any time.
	shift *int64
	// kernelClock is the vDSO's clock_gettime.
	kernelClock uintptr
)

// install has the runtime call a function of ours in place of the vDSO's.
func install()

func init() {
	file, err := os.Open(os.Getenv("HOLDCO_TEST_CLOCK_SHIFT"))
	if err != nil {
		panic(err)
	}
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	shift = (*int64)(unsafe.Pointer(&mapped[0]))
	install()
}
