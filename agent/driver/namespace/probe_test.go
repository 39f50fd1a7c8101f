package namespace

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"holdco/agent/driver"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// guestEnv is the variable that gives the path of holdco-guest when the test binary is run again in a new user namespace.
const guestEnv = "HOLDCO_PROBE_TEST_GUEST"

// TestHostWithoutNamespaces disables namespaces inside a user namespace of its own, so that the setting affects nothing else.
func TestHostWithoutNamespaces(t *testing.T) {
	for _, kind := range []string{"user", "net"} {
		t.Run(kind, func(t *testing.T) {
			guest := os.Getenv(guestEnv)
			if guest == "" {
				rerunInUserNamespace(t)
				return
			}
			setting := "max_" + kind + "_namespaces"
			if err := os.WriteFile("/proc/sys/user/"+setting, []byte("0"), 0); err != nil {
				t.Fatal(err)
			}
			dir := t.TempDir()
			_, err := New(driver.Config{Guest: guest, Dir: dir}).Probe(t.Context(), nil)
			want := "this host can't make the user namespaces that a sandbox needs: user." + setting +
				" is 0; as root, run `sysctl -w user." + setting + "=16384`"
			if err == nil || err.Error() != want {
				t.Errorf("got  %v\nwant %s", err, want)
			}
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("the probe left %v", left)
			}
			skipped := false
			t.Run("tests skip", func(t *testing.T) {
				defer func() { skipped = t.Skipped() }()
				need.Namespaces(t)
			})
			if !skipped {
				t.Error("a test that needs namespaces went ahead")
			}
		})
	}
}

func rerunInUserNamespace(t *testing.T) {
	need.Namespaces(t)
	size := 1
	if os.Geteuid() == 0 {
		size = 1 << 16 // Root runs sandboxes as other users, so map a range of ids.
	}
	again := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), guestEnv+"="+testbin.Guest(t))
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: size}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: size}},
	}
	if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("%v\n%s", err, out)
	}
}
