package channel

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// Guest carries out the host's requests. Each method serves the method of Client with the same name.
type Guest interface {
	Setup(s Setup, hostTime time.Time) error
	Confine(Confinement) error
	// Run also serves jobs. It must end the command when ctx ends, and may leave a read of Stdin pending.
	Run(ctx context.Context, cmd Command) (status int, err error)
	Usage() (Usage, error)
	Prepare() error
	Wake(hostTime time.Time, seed []byte) error
}

// Server is the guest's end of the protocol. It serves any number of channels, since agents restart and reconnect.
type Server struct {
	Guest Guest
	Gate  GateServer

	jobs jobTable

	mu       sync.Mutex
	sessions []*yamux.Session // oldest first
}

// Serve answers on conn until the channel ends, and closes it.
func (s *Server) Serve(conn net.Conn) error {
	defer conn.Close()
	// A host with another protocol version still gets the guest's greeting, so that it can report the mismatch.
	greeting := readGreeting(conn)
	session, err := s.addSession(conn, greeting)
	if err != nil {
		return err
	}
	defer s.removeSession(session)
	for {
		stream, err := session.Accept()
		if err != nil {
			return nil // This is how every channel ends, so it is no error.
		}
		go s.serveRequest(stream)
	}
}

// addSession sends the guest's greeting and registers the channel. It does both under the lock, so that once a host has been greeted,
// Forward is sure to find its channel. greeting is the error, if any, from reading the host's greeting.
func (s *Server) addSession(conn net.Conn, greeting error) (*yamux.Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := errors.Join(greeting, writeGreeting(conn)); err != nil {
		return nil, err
	}
	session, err := yamux.Server(conn, sessionConfig())
	if err == nil {
		s.sessions = append(s.sessions, session)
	}
	return session, err
}

func (s *Server) removeSession(session *yamux.Session) {
	session.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = slices.DeleteFunc(s.sessions, func(other *yamux.Session) bool { return other == session })
}

// Forward connects conn to the host's Listener on the newest channel. It closes conn when the host closes its end, or at
// once if no host is connected.
func (s *Server) Forward(conn net.Conn) {
	defer conn.Close()
	s.mu.Lock()
	sessions := slices.Clone(s.sessions)
	s.mu.Unlock()
	for _, session := range slices.Backward(sessions) {
		stream, err := session.Open()
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(stream, conn) // Whatever ended the copy, closing the stream tells the host.
			stream.Close()
		}()
		_, _ = io.Copy(conn, stream)
		abortStream(stream)
		return
	}
}

func (s *Server) serveRequest(stream net.Conn) {
	defer stream.Close()
	frames := &framer{stream: stream}
	status, err := s.dispatch(stream, frames)
	if err != nil {
		text := err.Error()
		_ = frames.write(frameFailed, []byte(text[:min(len(text), maxPayload)])) // If this fails, the host has gone.
		return
	}
	_ = frames.write(frameFinished, binary.BigEndian.AppendUint32(nil, uint32(status)))
}

func (s *Server) dispatch(stream net.Conn, frames *framer) (int, error) {
	kind, payload, err := frames.read(maxRequest)
	if err != nil {
		return 0, err
	}
	var req request
	switch {
	case kind != frameRequest || gob.NewDecoder(bytes.NewReader(payload)).Decode(&req) != nil:
		return 0, ErrProtocol
	case req.Seed != nil:
		return 0, s.Guest.Wake(req.Now, req.Seed)
	case req.Prepare:
		return 0, s.Guest.Prepare()
	case req.Setup != nil:
		return 0, s.Guest.Setup(*req.Setup, req.Now)
	case req.Confine != nil:
		return 0, s.Guest.Confine(*req.Confine)
	case req.Gate:
		return 0, s.Gate.serve(stream, frames)
	case req.Job != nil:
		return 0, s.jobs.serve(s.Guest, stream, frames, req.Job)
	case req.Usage:
		usage, err := s.Guest.Usage()
		if err != nil {
			return 0, err
		}
		return 0, json.NewEncoder(frameWriter{frames, frameStdout}).Encode(usage)
	case req.Run != nil && len(req.Run.Args) > 0:
		return s.run(stream, frames, req.Run)
	}
	return 0, errors.New("this sandbox's init does not know that request; start the sandbox again")
}

func (s *Server) run(stream net.Conn, frames *framer, req *CommandSpec) (int, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	in := &input{ctx: ctx, frames: frames, chunks: make(chan []byte, stdinWindow)}
	go func() {
		in.fill()
		cancel()
		abortStream(stream)
	}()
	return s.Guest.Run(ctx, req.command(in, frameWriter{frames, frameStdout}, frameWriter{frames, frameStderr}))
}

func (s *CommandSpec) command(stdin io.Reader, stdout, stderr io.Writer) Command {
	return Command{Args: s.Args, Env: s.Env, Dir: s.Dir, Root: s.Root, Helper: s.Helper, Enclosure: s.Enclosure, Stdin: stdin, Stdout: stdout, Stderr: stderr}
}

// input is a command's Stdin. It reports io.EOF only if the host said that the input was complete.
type input struct {
	ctx    context.Context
	frames *framer
	chunks chan []byte
	rest   []byte
	ended  bool
}

// fill queues the input that the host sends. It returns when the host closes the stream, or exceeds stdinWindow.
func (in *input) fill() {
	for {
		kind, payload, err := in.frames.read(maxPayload)
		if err != nil || kind != frameStdin || len(in.chunks) == cap(in.chunks) {
			return
		}
		in.chunks <- payload
	}
}

func (in *input) Read(p []byte) (int, error) {
	if len(in.rest) == 0 && !in.ended {
		select {
		case in.rest = <-in.chunks:
			in.ended = len(in.rest) == 0
		case <-in.ctx.Done():
			return 0, in.ctx.Err()
		}
		if err := in.frames.write(frameCredit, nil); err != nil {
			return 0, err
		}
	}
	if in.ended {
		return 0, io.EOF
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}
