package channel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// The exec gate lets the host allow or deny each program that starts in a sandbox. It is a request whose stream stays open.
// The guest asks about one Start at a time, and the host answers each before the next.
const (
	frameGateOpen = 'G' // guest: one byte, which is 1 if init can intercept program starts and 0 if it can't
	frameStart    = 'S' // guest: a Start
	frameVerdict  = 'V' // host: the reason for a denial, or empty to allow the start
)

// Limits of a Start. The kernel's own limits on arguments are usually lower.
const (
	MaxStartBytes = 8 << 20
	// maxStartWords bounds the total number of arguments and paths.
	maxStartWords = 1 << 19
	MaxPrograms   = 8
	// maxPaths limits the paths of one Program.
	maxPaths = 48
)

var (
	// ErrNoGate means that the sandbox's kernel gives init no way to intercept program starts.
	ErrNoGate = errors.New("this sandbox's kernel can't hold program starts")
	// ErrStartTooLarge means that a Start is beyond one of its limits.
	ErrStartTooLarge = errors.New("the program's arguments are too long to be checked")
)

// Start is the guest's report of a process that is waiting to exec a program.
type Start struct {
	// User is the process's effective user id.
	User uint32
	// Programs has the file that the process asked to run, followed by each interpreter that its #! lines lead to.
	Programs []Program
}

// Program is one file that a Start runs.
type Program struct {
	// Paths are the file's absolute names: the one that was asked for, those of any symbolic links on the way, and the real one.
	Paths []string
	// Args leaves out the program's own name.
	Args []string
}

// encode writes the user id. Then, for each program, it writes the counts of paths and arguments, and those strings with a
// zero byte after each.
func (s Start) encode() ([]byte, error) {
	out, words := binary.BigEndian.AppendUint32(nil, s.User), 0
	for _, p := range s.Programs {
		out = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(out, uint32(len(p.Paths))), uint32(len(p.Args)))
		for _, list := range [][]string{p.Paths, p.Args} {
			for _, word := range list {
				out = append(append(out, word...), 0)
			}
			words += len(list)
		}
		if len(out) > MaxStartBytes || words > maxStartWords || len(p.Paths) > maxPaths || len(s.Programs) > MaxPrograms {
			return nil, ErrStartTooLarge
		}
	}
	return out, nil
}

func decodeStart(data []byte) (Start, error) {
	broken := fmt.Errorf("%w: a malformed program start", ErrProtocol)
	if len(data) <= 4 {
		return Start{}, broken
	}
	s, rest, wordsLeft := Start{User: binary.BigEndian.Uint32(data)}, string(data[4:]), uint64(maxStartWords)
	for rest != "" {
		if len(rest) < 8 || len(s.Programs) == MaxPrograms {
			return Start{}, broken
		}
		counts := []byte(rest[:8])
		paths, args := uint64(binary.BigEndian.Uint32(counts)), uint64(binary.BigEndian.Uint32(counts[4:]))
		rest = rest[8:]
		if paths == 0 || paths > maxPaths || paths+args > min(wordsLeft, uint64(len(rest))) {
			return Start{}, broken
		}
		wordsLeft -= paths + args
		words := make([]string, paths+args)
		for i := range words {
			var ended bool
			if words[i], rest, ended = strings.Cut(rest, "\x00"); !ended {
				return Start{}, broken
			}
		}
		s.Programs = append(s.Programs, Program{Paths: words[:paths:paths], Args: words[paths:]})
	}
	return s, nil
}
