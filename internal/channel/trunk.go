package channel

import (
	"errors"
	"io"
	"net"

	"github.com/hashicorp/yamux"
)

// A trunk carries any number of channels over one stream that can't be reopened, such as a serial port. The guest sends one
// byte when it is ready, and then the host opens a yamux stream for each channel. This file has both ends.

// ListenTrunk is the guest's end of a trunk. The listener accepts one connection for each channel.
func ListenTrunk(port io.ReadWriteCloser) (net.Listener, error) {
	if _, err := port.Write([]byte{version}); err != nil {
		return nil, err
	}
	return yamux.Server(port, sessionConfig())
}

// Carry is the host's end of a trunk: it copies each connection that l accepts to and from a new stream. It returns nil
// when the guest's end has closed, and an error if the guest broke the protocol.
func Carry(trunk net.Conn, l net.Listener) error {
	if _, err := trunk.Read(make([]byte, 1)); err != nil {
		return nil // The guest never started, and its VMM reports why.
	}
	session, err := yamux.Client(&noPingConn{Conn: trunk}, sessionConfig())
	if err != nil {
		return err
	}
	defer session.Close()
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go carryOne(session, conn)
		}
	}()
	var broken *net.OpError
	switch _, err := session.Accept(); {
	case err == nil:
		return ErrProtocol
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, &broken):
		return nil
	default:
		return err
	}
}

func carryOne(session *yamux.Session, conn net.Conn) {
	defer conn.Close()
	stream, err := session.Open()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stream, conn) // Whatever ended the copy, closing the stream tells the guest.
		stream.Close()
	}()
	_, _ = io.Copy(conn, stream)
	conn.Close()
	// Drain the stream, so that a guest that is blocked in a write goes on to see the close.
	_, _ = io.Copy(io.Discard, stream)
}
