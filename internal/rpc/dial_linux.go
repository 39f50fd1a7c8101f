package rpc

import (
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// minUnansweredTries is how many retransmissions or probes in a row show that a peer is gone, and not just that a packet was lost.
const minUnansweredTries = 3

// unansweredFor returns how long a socket's peer has been silent. It returns 0 until minUnansweredTries have gone unanswered.
func unansweredFor(socket *net.TCPConn) (time.Duration, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var info *unix.TCPInfo
	closed := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	if err := errors.Join(closed, err); err != nil {
		return 0, err
	}
	if max(info.Retransmits, info.Probes) < minUnansweredTries {
		return 0, nil
	}
	return time.Duration(info.Last_ack_recv) * time.Millisecond, nil
}
