package namespace

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"holdco/agent/driver"
	"holdco/agent/driver/drivertest"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
)

var subject = drivertest.Subject{New: New}

func TestConformance(t *testing.T) { drivertest.Run(t, subject) }

func TestShutByDefault(t *testing.T) {
	b := drivertest.NewBench(t, subject)
	for name, permit := range map[string][]string{"plain": nil, "where root is permitted": {"root"}} {
		t.Run(name, func(t *testing.T) {
			sb := b.Start(t, &api.Profile{Permit: permit})
			sb.Expect(t, "grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status | cut -f2 | sort -u", "0000000000000000")
			if permit == nil {
				sb.Expect(t, "grep CapBnd /proc/self/status | cut -f2; ls -d /root 2>/dev/null; true", "0000000000000000")
			}
			sb.Expect(t, "echo $(grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status)", "NoNewPrivs: 1 Seccomp: 2")
			sb.Expect(t, "cat /proc/sys/user/max_user_namespaces /proc/self/oom_score_adj", "0\n1000")
			sb.Expect(t, "cat /proc/cmdline /proc/kallsyms /proc/keys 2>/dev/null; true", "")
			sb.Expect(t, "cut -d: -f3 /proc/self/cgroup | sort -u", "/")
			sb.Expect(t, "echo $(ls -A /home /run /var)", "/home: worker /run: holdco /var: tmp")
			sb.Expect(t, "echo $(ls /dev)", "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero")
			sb.Expect(t, "ls -d /sys /etc/shadow /etc/ssh /etc/machine-id 2>/dev/null; true", "")
			sb.Expect(t, "echo $(grep -E '^[^ ]+ [^ ]+ [^ ]+ rw' /proc/mounts | cut -d' ' -f2 | grep -vx /root | sort)",
				"/dev/pts /dev/shm /home/worker /proc /tmp /var/tmp /workspace")
			sb.Expect(t, "echo $(($(stat -f -c '%b * %S' . ~ /tmp /var/tmp /dev/shm | sort -u)))", fmt.Sprint(defaultDisk))
			var most int
			if _, err := fmt.Sscanf(sb.Sh(t, "grep processes /proc/self/limits"), "Max processes %d", &most); err != nil || most > defaultPids+channel.InitThreads {
				t.Errorf("it may have %d processes (%v)", most, err)
			}
			sb.Refuses(t, "ls /proc/1/fd/", "permission denied")
			sb.Refuses(t, "chmod 777 "+channel.GuestBinary, "read-only")
			for _, dir := range []string{channel.Workspace, channel.Home, "/tmp", "/var/tmp", "/dev/shm"} {
				sb.Refuses(t, fmt.Sprintf("cd %s; cp /bin/true .; ./true", dir), "permission denied")
			}
			if status, out := sb.Exec(t, channel.Command{Args: []string{"./true"}}); status != 126 || !strings.Contains(out, "workspace-exec") {
				t.Errorf("a program in the workspace gave %d and %q, which does not name the permit", status, out)
			}
		})
	}
}

func TestHostRootIsNeverTheSandboxsUser(t *testing.T) {
	sb := drivertest.NewBench(t, subject).Start(t, &api.Profile{Permit: []string{"root"}})
	pid, err := sb.Instance.(*keeper.Handle).Pid()
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"uid_map", "gid_map"} {
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		if err != nil || len(table) == 0 {
			t.Fatalf("%s is %q (%v)", file, table, err)
		}
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); fields[1] == "0" || fields[2] != "1" {
				t.Errorf("%s has %q, want single ids that are not the host's root", file, line)
			}
		}
	}
	sb.Expect(t, "stat -c %u /usr", "65534")
}

func TestRootRulesOnlyTheSandboxsFilesAndProcesses(t *testing.T) {
	if !keeper.HasSuperuser() {
		t.Skip("only root has a second user to give a sandbox")
	}
	sb := drivertest.NewBench(t, subject).Start(t, &api.Profile{Permit: []string{"root"}}).AsRoot()
	sb.Expect(t, "grep ^Cap /proc/self/status | cut -f2 | sort -u", "00000000000000eb")
	sb.Expect(t, "echo $(grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status)", "NoNewPrivs: 1 Seccomp: 2")
	for _, path := range []string{"/usr/a", "/etc/hosts", channel.GuestBinary, "/proc/sys/user/max_user_namespaces"} {
		sb.Refuses(t, "echo 1 > "+path, path)
	}
	sb.Refuses(t, fmt.Sprintf("touch /proc/1/fd/%d/a", keeper.RootFD), "permission denied")
	sb.Refuses(t, "cat /proc/1/environ", "permission denied")
	sb.Expect(t, "kill -STOP 1; kill -KILL 1; echo alive", "alive")
	sb.Expect(t, "echo init too", "init too")
}

func TestInheritedDescriptorStaysOutside(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "private"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	leaked, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD, 100)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(leaked)
	drivertest.NewBench(t, subject).Start(t, nil).Expect(t, "ls /proc/$$/fd; true", "0\n1\n2")
}

func TestHiddenFolders(t *testing.T) {
	b := drivertest.NewBench(t, subject)
	b.Config.Hide = []string{"/usr/share", "/usr/share/below/it", "/usr/not/there"}
	b.Driver = New(b.Config)
	b.Start(t, nil).Expect(t, "ls -A /usr/share", "")
}

func TestHideFollowsLinks(t *testing.T) {
	top := resolve(t.TempDir())
	if err := os.MkdirAll(top+"/programs/data", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("programs/data", top+"/link"); err != nil {
		t.Fatal(err)
	}
	shown := []keeper.Entry{{Path: "/usr", Source: top + "/programs"}}
	got, err := hide(shown, []string{"", top + "/link", top + "/link/later", top + "/programs-too", top})
	want := []keeper.Entry{{Kind: keeper.Hidden, Path: "/usr/data"}, {Kind: keeper.Hidden, Path: "/usr/data/later"}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}

func TestRefusals(t *testing.T) {
	b := drivertest.NewBench(t, subject)
	text := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(text, []byte("words\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]func(*driver.Config, *driver.Spec){
		"`image: host`":            func(_ *driver.Config, s *driver.Spec) { s.Image = &driver.Image{} },
		"give it 16 MiB":           func(_ *driver.Config, s *driver.Spec) { s.Profile = &api.Profile{Memory: 1 << 20} },
		"beside holdco":            func(c *driver.Config, _ *driver.Spec) { c.Guest += ".missing" },
		"not a program for":        func(c *driver.Config, _ *driver.Spec) { c.Guest = text },
		"they need the programs":   func(c *driver.Config, _ *driver.Spec) { c.Hide = []string{"/usr"} },
		"making the sandbox's fol": func(_ *driver.Config, s *driver.Spec) { s.Dir = text + "/below" },
	} {
		config, spec := b.Config, driver.Spec{Dir: b.NewDir(t)}
		change(&config, &spec)
		if _, err := New(config).Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if _, err := os.Stat(spec.Dir); err == nil {
			t.Errorf("the failure with %q left its folder", want)
		}
	}
}

func TestSmallestSandboxWorks(t *testing.T) {
	sb := drivertest.NewBench(t, subject).Start(t, &api.Profile{Memory: minMemory, Disk: 1 << 20, Pids: 1})
	sb.Expect(t, "echo small", "small")
}

func TestFilesCannotFillMemory(t *testing.T) {
	sb := drivertest.NewBench(t, subject).Start(t, &api.Profile{Memory: 64 << 20, Disk: 1 << 30})
	sb.Refuses(t, "head -c 128M /dev/zero > full", "no space left")
	sb.Expect(t, "rm full; echo alive", "alive")
}

func TestInitWorksWithNoProcessesLeft(t *testing.T) {
	b := drivertest.NewBench(t, subject)
	sb := b.Start(t, &api.Profile{Pids: 8})
	var status int
	var out string
	for i := 0; i < 40 && status == 0; i++ {
		status, out = sb.Try(t, "sleep 9999 &")
	}
	if status == 0 {
		t.Fatal("the limit was never reached")
	}
	// These long-running commands use up the limit on processes, and the later ones must be refused.
	stays := channel.Command{Args: []string{"sleep", "9999"}}
	ended := make(chan int, 32)
	for range cap(ended) {
		go func() {
			status, _ := sb.Client.Run(t.Context(), stays)
			ended <- status
		}()
	}
	for range cap(ended) - 2 {
		if status := <-ended; status != 126 {
			t.Fatalf("a command beyond the limit gave %d, after %q: %v", status, out, sb.Instance.Err())
		}
	}
	if err := sb.Client.Setup(b.Context(t), channel.Setup{Hostname: "crowded"}); err != nil {
		t.Error(err)
	}
}

func TestDeathIsReported(t *testing.T) {
	b := drivertest.NewBench(t, subject)
	sb := b.Start(t, nil)
	pid, err := sb.Instance.(*keeper.Handle).Pid()
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-sb.Instance.Done()
	if err := sb.Instance.Err(); !strings.Contains(err.Error(), "was killed") {
		t.Error("the error does not say how:", err)
	}
}
