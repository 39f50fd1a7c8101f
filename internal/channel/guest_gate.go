package channel

import (
	"context"
	"net"
	"sync/atomic"
)

// GateServer is the guest's end of the exec gate. Its zero value tells each host that the gate is not supported.
type GateServer struct {
	// Supported is whether init can intercept every program start. Set it before serving.
	Supported bool

	newest atomic.Pointer[gateStream] // nil until a host has asked for a gate
}

// gateStream is the exec gate's stream on one channel. busy is held while the guest waits for the host's verdict on a program.
type gateStream struct {
	stream   net.Conn
	frames   *framer
	busy     chan struct{}
	replaced chan struct{} // closed when a newer gate has taken this one's place
}

// serve makes stream the current gate, and returns once a newer gate has replaced it.
func (g *GateServer) serve(stream net.Conn, frames *framer) error {
	if !g.Supported {
		return frames.write(frameGateOpen, []byte{0})
	}
	gate := &gateStream{stream, frames, make(chan struct{}, 1), make(chan struct{})}
	gate.busy <- struct{}{}
	if old := g.newest.Swap(gate); old != nil {
		// Abort the old stream, or an Ask that waits for a host which vanished without closing its connection would wait forever.
		abortStream(old.stream)
		close(old.replaced)
	}
	err := frames.write(frameGateOpen, []byte{1})
	<-gate.busy
	<-gate.replaced
	return err
}

// Armed reports whether a host has ever opened the exec gate. Until then, Ask allows every program.
func (g *GateServer) Armed() bool { return g.newest.Load() != nil }

// Ask asks the host whether a program may start, and returns the reason for a denial, or "". If no host is connected, it waits
// for one until ctx ends.
func (g *GateServer) Ask(ctx context.Context, s Start) (denial string, err error) {
	if !g.Armed() {
		return "", nil
	}
	encoded, err := s.encode()
	if err != nil {
		return "", err
	}
	for {
		gate := g.newest.Load()
		answer := make(chan string, 1)
		select {
		case gate.busy <- struct{}{}:
			go gate.ask(encoded, answer)
		case <-gate.replaced:
		case <-ctx.Done():
		}
		select {
		case denial := <-answer:
			return denial, nil
		case <-gate.replaced:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// ask sends one Start to the host and reads the verdict. On failure it leaves busy held, so that the broken stream is not used again.
func (s *gateStream) ask(start []byte, answer chan<- string) {
	if s.frames.write(frameStart, start) != nil {
		return
	}
	if kind, denial, err := s.frames.read(maxPayload); err == nil && kind == frameVerdict {
		answer <- string(denial)
		<-s.busy
	}
}
