// Package need lets a test say what it needs of the machine. What is missing skips the test, but
// fails it where CI is set, so that a broken installation can't pass for a green run.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Tool returns the path of a program.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lack(t, name+" on PATH")
	}
	return path
}

// File returns the path that a variable holds.
func File(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if _, err := os.Stat(path); err != nil {
		lack(t, variable+" to name a file")
	}
	return path
}

// Root requires root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		lack(t, "root")
	}
}

// Firecracker returns the path of firecracker. No package registry has it, so CI skips without it too.
func Firecracker(t testing.TB) string {
	t.Helper()
	path, err := exec.LookPath("firecracker")
	if err != nil {
		t.Skip("SKIPPED, SO THE PRODUCTION DRIVER IS UNTESTED: no firecracker is on PATH")
	}
	return path
}

func lack(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
}
