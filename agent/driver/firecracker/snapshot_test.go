//go:build full

package firecracker

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"holdco/agent/driver/microvm"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/testenv/kvmhost"
)

func (vm *testVM) output(t *testing.T, script string) string {
	t.Helper()
	var out strings.Builder
	_, err := vm.client.Run(t.Context(), channel.Command{Args: []string{"sh", "-c", script}, Stdout: &out})
	check(t, err)
	return out.String()
}

// TestSnapshot checks that VMs restored from one snapshot share no files, identity or random numbers, and have the right time. It then
// corrupts the snapshot, and checks that the next VM boots normally instead.
func TestSnapshot(t *testing.T) {
	if !kvmhost.EnterWithGuest(t) {
		return
	}
	d, profile := testDriver(t), &api.Profile{Memory: microvm.MinMemory, Disk: 32 << 20}
	one := startVM(t, d, profile)
	check(t, one.client.Setup(t.Context(), channel.Setup{Hostname: "one", Env: []string{"WHO=one"}, CA: []byte("# of one\n")}))
	const trusted = "tail -n 1 $SSL_CERT_FILE"
	one.expect(t, trusted, "# of one")
	const draw = "od -An -N16 -tx8 /dev/urandom"
	drawn := one.output(t, draw+"; echo mine > file; echo mine > /dev/shm/file; sync")

	time.Sleep(3 * time.Second) // This makes the clock in the snapshot stale, however fast the host is.
	began, other := time.Now(), startVM(t, d, profile)
	if again := other.output(t, draw); again == drawn || again == "" {
		t.Errorf("the two VMs drew %q and %q", drawn, again)
	}
	other.expect(t, fmt.Sprintf("[ $(date +%%s) -ge %d ] && echo on time", began.Unix()), "on time")
	other.expect(t, "echo $(uname -n) ${WHO-nobody} $(ls -A . /dev/shm).", "sandbox nobody .: /dev/shm:.")
	other.expect(t, trusted, "# Holdco's netguard") // Making the template wrote this heading, and the first VM's certificate must not follow it here.

	templates, err := filepath.Glob(filepath.Join(d.Config.Dir, templatesFolder, "*"))
	if err != nil || len(templates) != 1 {
		t.Fatalf("the templates are %v, %v", templates, err)
	}
	for _, vm := range []*testVM{one, other} {
		_, mapping, found := strings.Cut(inspectJail(t, vm).read(t, "smaps"), " /"+memoryFile+"\n")
		if _, flags, _ := strings.Cut(mapping, "VmFlags:"); !found || strings.Contains(strings.SplitN(flags, "\n", 2)[0], " sh ") {
			t.Error("a VM does not run on a private mapping of the snapshot")
		}
	}

	check(t, one.Pause(t.Context()))
	check(t, one.Resume(t.Context()))
	conn, err := one.Channel(t.Context())
	check(t, err)
	conn.Close()

	check(t, os.Truncate(filepath.Join(templates[0], stateFile), 100))
	cold := startVM(t, d, profile)
	cold.expect(t, "echo up", "up")
	if strings.Contains(vmmOf(t, cold).read(t, "maps"), " /"+memoryFile+"\n") {
		t.Error("a VM started from a spoilt snapshot")
	}
	if left, _ := filepath.Glob(filepath.Join(d.Config.Dir, "*", "*")); len(left) > 0 {
		t.Errorf("the cache still has %v", left)
	}
	one.expect(t, "cat file /dev/shm/file", "mine\nmine")
}
