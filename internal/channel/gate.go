package channel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
)

// A gate is a request whose stream stays open. The guest asks about one Start at a time, and the host
// answers each before the next.
const (
	frameGateOpen = 'G' // guest: one byte, which is 1 if it holds program starts and 0 if it can't
	frameStart    = 'S' // guest: a Start
	frameVerdict  = 'V' // host: why it is denied, or nothing
)

// Limits of a Start. The kernel's own on arguments are usually lower.
const (
	MaxStartBytes = 8 << 20
	// maxStartWords counts arguments and paths.
	maxStartWords = 1 << 19
	MaxPrograms   = 8
	// maxPaths is of one program.
	maxPaths = 48
)

var (
	// ErrNoGate means that the sandbox's kernel gives init no way to hold program starts.
	ErrNoGate = errors.New("this sandbox's kernel can't hold program starts")
	// ErrStartTooLarge means that a Start is beyond one of its limits.
	ErrStartTooLarge = errors.New("the program's arguments are too long to be checked")
)

// Start is a process that waits to become another program, as the guest reports it.
type Start struct {
	// User is the process's effective id.
	User uint32
	// Programs has the file that was named, and then each interpreter that it leads to.
	Programs []Program
}

// Program is one file that a Start runs.
type Program struct {
	// Paths are its full names: the one asked for, those of any links on the way, and the file's own.
	Paths []string
	// Args leaves out the program's own name.
	Args []string
}

// encode gives the user, and for each program two counts and that many words, each ended by a zero byte.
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
	s, rest, room := Start{User: binary.BigEndian.Uint32(data)}, string(data[4:]), uint64(maxStartWords)
	for rest != "" {
		if len(rest) < 8 || len(s.Programs) == MaxPrograms {
			return Start{}, broken
		}
		counts := []byte(rest[:8])
		paths, args := uint64(binary.BigEndian.Uint32(counts)), uint64(binary.BigEndian.Uint32(counts[4:]))
		if rest = rest[8:]; paths == 0 || paths > maxPaths || paths+args > min(room, uint64(len(rest))) {
			return Start{}, broken
		}
		room -= paths + args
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

// Gate has decide answer for every program start in the sandbox, one at a time: with why it is denied, or
// with "". It returns once that is so; ctx bounds only the wait for that. From then on, program starts
// wait whenever no channel has a gate. A guest that garbles or ends the gate loses the channel.
func (c *Client) Gate(ctx context.Context, decide func(Start) (denial string)) error {
	encoded, err := encodeRequest(request{Gate: true})
	if err != nil {
		return err
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	stream, err := c.open(lasting)
	if err != nil {
		cancel()
		return err
	}
	frames := &framer{stream: stream}
	if err := openGate(frames, encoded); err != nil {
		cancel()
		return errors.Join(ctx.Err(), err)
	}
	go func() {
		defer cancel()
		defer c.Close()
		for answerStart(frames, decide) == nil {
		}
	}()
	return nil
}

func openGate(frames *framer, request []byte) error {
	if frames.write(frameRequest, request) != nil {
		return ErrLost
	}
	switch kind, payload, err := frames.read(maxPayload); {
	case errors.Is(err, ErrProtocol):
		return err
	case err != nil:
		return ErrLost
	case kind == frameFailed:
		return fmt.Errorf("the sandbox's init says %.1000q", payload)
	case kind != frameGateOpen || len(payload) != 1:
		return fmt.Errorf("%w: an unexpected frame of kind %q", ErrProtocol, kind)
	case payload[0] == 0:
		return ErrNoGate
	}
	return nil
}

func answerStart(frames *framer, decide func(Start) string) error {
	kind, payload, err := frames.read(MaxStartBytes)
	if err != nil {
		return err
	} else if kind != frameStart {
		return ErrProtocol
	}
	start, err := decodeStart(payload)
	if err != nil {
		return err
	}
	denial := decide(start)
	return frames.write(frameVerdict, []byte(denial[:min(len(denial), maxPayload)]))
}

// GateServer is the guest's end of the gates of a Server. Its zero value belongs to an init that holds nothing.
type GateServer struct {
	// Supported says that init asks about every program start. Set it before serving.
	Supported bool

	mu      sync.Mutex
	newest  *gateStream   // nil until a host has asked for a gate
	changed chan struct{} // closed when newest is replaced
}

// gateStream is one host's gate.
type gateStream struct {
	stream net.Conn
	frames *framer
	busy   chan struct{}
}

// serve returns once a newer gate has taken this one's place.
func (g *GateServer) serve(stream net.Conn, frames *framer) error {
	if !g.Supported {
		return frames.write(frameGateOpen, []byte{0})
	}
	gate, replaced := &gateStream{stream, frames, make(chan struct{}, 1)}, make(chan struct{})
	gate.busy <- struct{}{}
	g.mu.Lock()
	if g.newest != nil {
		// A question to a host that vanished without a word would otherwise wait for good.
		abortStream(g.newest.stream)
		close(g.changed)
	}
	g.newest, g.changed = gate, replaced
	g.mu.Unlock()
	err := frames.write(frameGateOpen, []byte{1})
	<-gate.busy
	<-replaced
	return err
}

// Armed reports whether a host has ever asked for a gate. Until one has, Ask allows everything.
func (g *GateServer) Armed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.newest != nil
}

// Ask returns why the host denies a start, or "". It waits for a host for as long as ctx lasts.
func (g *GateServer) Ask(ctx context.Context, s Start) (denial string, err error) {
	if !g.Armed() {
		return "", nil
	}
	encoded, err := s.encode()
	if err != nil {
		return "", err
	}
	for {
		g.mu.Lock()
		gate, changed := g.newest, g.changed
		g.mu.Unlock()
		answer := make(chan string, 1)
		select {
		case gate.busy <- struct{}{}:
			go gate.ask(encoded, answer)
		case <-changed:
		case <-ctx.Done():
		}
		select {
		case denial := <-answer:
			return denial, nil
		case <-changed:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// ask keeps the turn if it fails, so that nothing more is sent on a broken line.
func (l *gateStream) ask(start []byte, answer chan<- string) {
	if l.frames.write(frameStart, start) != nil {
		return
	}
	if kind, denial, err := l.frames.read(maxPayload); err == nil && kind == frameVerdict {
		answer <- string(denial)
		<-l.busy
	}
}
