// Package wrongclock is for tests only. It shifts the wall clock of the program that imports it, but not the monotonic clock, as on a
// machine whose time is set wrongly. Only testbin.WrongClock links it. It must be inside the process, because a time namespace doesn't
// shift the wall clock, and Go reads that clock without libc.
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

// install makes the Go runtime call shiftedClock, in the assembly file, in place of the vDSO's clock_gettime.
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
