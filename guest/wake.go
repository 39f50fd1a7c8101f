package guest

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Wake implements channel.Waker. A sandbox with no clock of its own has no random state of its own either.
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
	// A write only stirs the pool, which the generator would not draw on for up to a minute. It refuses to
	// reseed until the pool has been credited.
	_, err = random.Write(seed)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(random.Fd()), unix.RNDADDTOENTCNT, 256)
	}
	if err == nil {
		err = unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0)
	}
	if err != nil {
		return fmt.Errorf("reseeding: %w", err)
	}
	return nil
}

func setClock(now time.Time) error {
	spec := unix.NsecToTimespec(now.UnixNano())
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &spec); err != nil {
		return fmt.Errorf("setting the clock: %w", err)
	}
	return nil
}
