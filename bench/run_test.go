//go:build full

package bench

import (
	"os"
	"testing"
	"time"

	"holdco/internal/testenv/testbin"
)

var _ = row("run", func(t *testing.T) {
	bwrap := needProgram(t, "bwrap", "Install bubblewrap.")
	// For a fair comparison, bubblewrap mounts only the host's programs, as Holdco does. Mounting all of / would slow it.
	jail := []string{"--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(path); err == nil {
			jail = append(jail, "--symlink", target, path)
		} else {
			jail = append(jail, "--ro-bind-try", path, path)
		}
	}
	timed := func(home, program string, args ...string) float64 {
		// The kernel destroys the previous run's network namespace in the background, which must not count toward this run's
		// time.
		time.Sleep(100 * time.Millisecond)
		cmd := command([]string{"PATH=/usr/bin:/bin", "HOME=" + home}, program, append(args, "--", "true")...)
		began := time.Now()
		output(t, cmd)
		return time.Since(began).Seconds() * 1000
	}
	holdco, home := testbin.Holdco(t), t.TempDir()
	timed(home, holdco, "run", "--driver", "namespace")
	all := interleave(45,
		side{"holdco run", func() float64 { return timed(home, holdco, "run", "--driver", "namespace") }},
		side{"holdco run, with its trial", func() float64 { return timed(t.TempDir(), holdco, "run", "--driver", "namespace") }},
		side{"bubblewrap", func() float64 { return timed(home, bwrap, jail...) }})
	report("`true` in a new namespace sandbox, from start to exit", "ms", all[0], all[2], atMost(12))
	report("The same, the first time after the host has started", "ms", all[1], all[2], target{})
})
