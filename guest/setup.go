package guest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/guestnet"
	"holdco/internal/lazyre"
)

const defaultHostname = "sandbox"

var validHostname = lazyre.New(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// createSystemFiles creates the home folders and the files in /etc that programs expect, and sets a default host name.
func (in *Init) createSystemFiles() error {
	unix.Umask(0o022)
	err := errors.Join(worker.makeOwnedDir(worker.home, 0o755), worker.makeOwnedDir(channel.Workspace, 0o755))
	if in.config.NoRoot == nil {
		err = errors.Join(err, root.makeOwnedDir(root.home, 0o700))
	}
	if err != nil {
		return err
	}
	tools := in.writable(filepath.Dir(channel.GuestBinary))
	if err := os.MkdirAll(tools, 0o755); err != nil {
		return err
	}
	if err := os.Symlink(channel.GuestBinary, filepath.Join(tools, "office")); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(
		in.addLines("/etc/passwd", root.passwdLine(), worker.passwdLine(), "nobody:x:65534:65534:nobody:/nonexistent:/bin/false"),
		in.addLines("/etc/group", root.groupLine(), worker.groupLine(), "nogroup:x:65534:"),
		in.addLines("/etc/nsswitch.conf", "passwd: files", "group: files", "hosts: files dns"),
		in.write("/etc/resolv.conf", fmt.Appendf(nil, "nameserver %s\n", guestnet.Gateway)),
		in.setHostname(defaultHostname),
	)
}

// Setup implements channel.Guest.
func (in *Init) Setup(s channel.Setup, now time.Time) error {
	if in.config.SetClock {
		if err := setClock(now); err != nil {
			return err
		}
	}
	s.Hostname = cmp.Or(s.Hostname, defaultHostname)
	if !validHostname.MatchString(s.Hostname) {
		return fmt.Errorf("%.80q is not a host name; use up to 64 letters, digits, dots, hyphens and underscores", s.Hostname)
	}
	if err := checkEnv(s.Env); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := errors.Join(in.setHostname(s.Hostname), in.installCA(s.CA)); err != nil {
		return err
	}
	in.env = s.Env
	return nil
}

func (in *Init) setHostname(host string) error {
	return errors.Join(
		os.NewSyscallError("sethostname", unix.Sethostname([]byte(host))),
		in.write("/etc/hostname", []byte(host+"\n")),
		in.write("/etc/hosts", []byte("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+host+"\n")),
	)
}

// addLines appends each line to a file, unless the file has a line with the same name before the first colon.
func (in *Init) addLines(path string, lines ...string) error {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text := string(old)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	for _, line := range lines {
		if name, _, _ := strings.Cut(line, ":"); !strings.Contains("\n"+text, "\n"+name+":") {
			text += line + "\n"
		}
	}
	return in.write(path, []byte(text))
}

// write replaces a file atomically, since a command may be reading it.
func (in *Init) write(path string, data []byte) error {
	path = in.writable(path)
	// Leave an unchanged file alone, since replacing it would detach the mount of any file rule on it.
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(data)) {
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
			return nil
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// Nothing is synced: no sandbox's disk is read again after it has stopped.
	next, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	_, err = next.Write(data)
	if err = errors.Join(err, next.Chmod(0o644), next.Close()); err == nil {
		err = os.Rename(next.Name(), path)
	}
	if err != nil {
		os.Remove(next.Name())
	}
	return err
}

// account is a user that commands can run as, and the group of the same name and number.
type account struct {
	name string
	id   int
	home string
}

var (
	root   = account{"root", 0, channel.RootHome}
	worker = account{"worker", channel.NormalUser, channel.Home}
)

func (a account) passwdLine() string {
	return fmt.Sprintf("%s:x:%d:%[2]d:%[1]s:%[3]s:/bin/sh", a.name, a.id, a.home)
}

func (a account) groupLine() string { return fmt.Sprintf("%s:x:%d:", a.name, a.id) }

// makeOwnedDir creates a folder that the account owns. Use it only before the first command, which could plant a symbolic link.
func (a account) makeOwnedDir(dir string, mode fs.FileMode) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, mode), os.Lchown(dir, a.id, a.id))
}
