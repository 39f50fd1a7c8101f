package guest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/mdlayher/vsock"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

func listenVsock() (net.Listener, error) {
	l, err := vsock.ListenContextID(unix.VMADDR_CID_ANY, channel.VsockPort, nil)
	if err != nil {
		return nil, fmt.Errorf("listening on vsock: %w", err)
	}
	return hostOnly{l}, nil
}

// hostOnly drops vsock connections from inside the VM, through which a command could pose as the host.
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

// listenSerial accepts channels on the VM's virtio serial port, which only root can open. The port appears shortly after
// its module loads.
func listenSerial() (net.Listener, error) {
	if _, err := os.Stat("/sys/class/virtio-ports"); err != nil {
		return nil, errors.New("this image's kernel has not loaded virtio_console, which QEMU's channel needs; build the image again")
	}
	for range 6000 {
		if ports, _ := filepath.Glob("/dev/vport*p1"); len(ports) > 0 {
			if port, err := os.OpenFile(ports[0], os.O_RDWR, 0); err == nil {
				return channel.ListenTrunk(port)
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("the channel's serial port: %w", os.ErrNotExist)
}
