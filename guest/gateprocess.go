package guest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// process is the id of a thread whose exec is suspended at the gate. Init inspects it through /proc and its memory.
type process uint32

// page is the size of each read of another process's memory. An aligned block of this size never spans two pages, so it is either all
// readable or all unreadable.
const page = 4096

func (p process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

// readStart works out which programs the thread's exec would run. If it fails, the exec should fail with the same error.
func (p process) readStart(n *notification) (channel.Start, error) {
	from, at, argv, flags := int32(unix.AT_FDCWD), n.args[0], n.args[1], uint64(0)
	if n.call == unix.SYS_EXECVEAT {
		from, at, argv, flags = int32(n.args[0]), n.args[1], n.args[2], n.args[4]
	}
	memory := &memory{of: p}
	path, err := memory.text(at, unix.PathMax)
	switch {
	case err != nil:
		return channel.Start{}, err
	case path == "" && flags&unix.AT_EMPTY_PATH == 0:
		return channel.Start{}, unix.ENOENT
	case from != unix.AT_FDCWD && !strings.HasPrefix(path, "/"):
		path = strings.TrimSuffix(fmt.Sprintf("/proc/self/fd/%d/%s", from, path), "/")
	}
	args, err := memory.list(argv)
	if err != nil {
		return channel.Start{}, err
	}
	programs, err := pathResolver{root: p.file("root"), process: p}.programs(path, args[min(1, len(args)):])
	if err != nil {
		return channel.Start{}, err
	}
	user, err := p.status("Uid:", 1)
	return channel.Start{User: user, Programs: programs}, err
}

// status returns one of the numbers on a line of /proc/PID/status.
func (p process) status(key string, column int) (uint32, error) {
	all, err := os.ReadFile(p.file("status"))
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(all), "\n"+key)
	fields := strings.Fields(line)
	if len(fields) <= column {
		return 0, unix.ESRCH
	}
	number, err := strconv.ParseUint(fields[column], 10, 32)
	return uint32(number), err
}

// writeStderr writes to the thread's standard error without blocking, if that is a pipe or a terminal. Reopening any other
// kind of file could have side effects.
func (p process) writeStderr(line string) {
	const firstTerminalMajor, lastTerminalMajor = 136, 143
	place, err := unix.Open(p.file("fd/2"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(place)
	var link, file unix.Stat_t
	// The mode of a link in /proc/PID/fd shows whether the descriptor was opened for writing.
	if unix.Lstat(p.file("fd/2"), &link) != nil || link.Mode&unix.S_IWUSR == 0 || unix.Fstat(place, &file) != nil {
		return
	}
	kind, major := file.Mode&unix.S_IFMT, unix.Major(file.Rdev)
	if kind != unix.S_IFIFO && (kind != unix.S_IFCHR || major < firstTerminalMajor || major > lastTerminalMajor) {
		return
	}
	if fd, err := unix.Open(ownFD(place), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Write(fd, []byte(line)) // The exec fails with EPERM in any case.
		unix.Close(fd)
	}
}

func ownFD(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// memory reads another process's memory, and caches one page at a time.
type memory struct {
	of     process
	loaded bool
	base   uint64
	data   [page]byte
}

// from returns the rest of the page that holds address.
func (m *memory) from(address uint64) ([]byte, error) {
	if base := address &^ (page - 1); !m.loaded || base != m.base {
		_, err := unix.ProcessVMReadv(int(m.of), []unix.Iovec{{Base: &m.data[0], Len: page}}, []unix.RemoteIovec{{Base: uintptr(base), Len: page}}, 0)
		m.loaded, m.base = err == nil, base
		if err != nil {
			return nil, err
		}
	}
	return m.data[address-m.base:], nil
}

func (m *memory) text(address uint64, limit int) (string, error) {
	var text []byte
	for len(text) < limit {
		rest, err := m.from(address + uint64(len(text)))
		if err != nil {
			return "", err
		}
		part, _, ended := bytes.Cut(rest, []byte{0})
		text = append(text, part...)
		if ended {
			return string(text), nil
		}
	}
	return "", unix.E2BIG
}

// list reads an array of pointers to C strings, such as argv, up to its nil pointer.
func (m *memory) list(address uint64) ([]string, error) {
	var all []string
	pointers, left := &memory{of: m.of}, channel.MaxStartBytes
	for ; address != 0; address += 8 {
		var word []byte
		for len(word) < 8 {
			rest, err := pointers.from(address + uint64(len(word)))
			if err != nil {
				return nil, err
			}
			word = append(word, rest[:min(len(rest), 8-len(word))]...)
		}
		pointer := binary.NativeEndian.Uint64(word)
		if pointer == 0 {
			break
		}
		text, err := m.text(pointer, left)
		if err != nil {
			return nil, err
		}
		// The pointer and the zero byte count against the limit too, as they do in the kernel.
		all, left = append(all, text), left-len(text)-9
	}
	return all, nil
}

// maxHarnessProcesses caps the part of a sandbox's limit on processes that is reserved for its harness.
const maxHarnessProcesses = 128

// isShell reports whether an exec runs a shell. That is how init recognizes a model's command, since every harness runs those in a
// shell.
func isShell(start channel.Start) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, path.Base(start.Programs[0].Paths[0]))
}

// lowerPriority keeps a model's command from starving the harness that started it. The command's shell inherits the harness's high
// priority, so this gives it an ordinary command's OOM score and nice value, and a lower limit on processes. The harness then survives
// a runaway command, and can tell the model. Errors are ignored, since the command also works without these settings.
func (p process) lowerPriority() {
	score, lowest := p.file("oom_score_adj"), strconv.Itoa(channel.CommandOOMScore)
	if now, err := os.ReadFile(score); err != nil || strings.TrimSpace(string(now)) == lowest {
		return
	}
	_ = os.WriteFile(score, []byte(lowest), 0)
	_ = unix.Setpriority(unix.PRIO_PROCESS, int(p), channel.CommandNice)
	var all unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &all) == nil && all.Cur != unix.RLIM_INFINITY {
		most := all.Cur - min(all.Cur/4, maxHarnessProcesses)
		_ = unix.Prlimit(int(p), unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}, nil)
	}
}
