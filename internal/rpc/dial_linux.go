package rpc

import (
	"time"

	"golang.org/x/sys/unix"
)

func limitSilence(socket int, silence time.Duration) error {
	return unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
}
