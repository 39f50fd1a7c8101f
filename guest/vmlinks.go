package guest

import (
	"fmt"
	"net"

	"github.com/mdlayher/vsock"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/guestnet"
)

// configureNetwork gives a VM's one card its address and route.
func configureNetwork() error {
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer h.Close()
	return guestnet.Configure(h, "eth0")
}

func listenVsock() (net.Listener, error) {
	l, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, channel.VsockPort, nil)
	if err != nil {
		return nil, fmt.Errorf("listening on vsock: %w", err)
	}
	return hostOnly{l}, nil
}

// hostOnly drops connections from inside the VM, by which a command could pose as the host.
type hostOnly struct{ net.Listener }

func (l hostOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if peer, ok := conn.RemoteAddr().(*vsock.Addr); ok && peer.ContextID == vsock.Host {
			return conn, nil
		}
		conn.Close()
	}
}
