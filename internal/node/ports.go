package node

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	"holdco/internal/usageerror"
)

// Ports holds a node's sockets. They are all bound before the node stores anything or uses its join token, so that nothing has to
// be undone if a port is already in use.
type Ports struct {
	TLS       net.Listener
	GossipTCP net.Listener
	GossipUDP net.PacketConn
	HTTP      net.Listener
	Site      net.Listener // nil on an agent

	secure bool
}

// pairTries bounds the search for two consecutive free ports when --listen has port 0.
const pairTries = 50

// Bind binds the ports that the settings name.
func Bind(s Settings) (_ *Ports, err error) {
	p := &Ports{}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	host, port, err := split("--listen", s.Listen)
	if err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		if err = p.bindPair(host, port); err == nil {
			break
		} else if port != 0 || try == pairTries {
			return nil, err
		}
		p.Close()
		*p = Ports{}
	}
	if p.HTTP, err = listen("--http", s.HTTP); err != nil {
		return nil, err
	}
	if s.Site != "" {
		if p.Site, err = listen("--site", s.Site); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Ports) bindPair(host string, port int) (err error) {
	if p.TLS, err = listen("--listen", net.JoinHostPort(host, strconv.Itoa(port))); err != nil {
		return err
	}
	next := net.JoinHostPort(host, strconv.Itoa(Port(p.TLS)+1))
	if p.GossipTCP, err = net.Listen("tcp", next); err == nil {
		p.GossipUDP, err = net.ListenPacket("udp", next)
	}
	if err != nil {
		return bindError("--listen", next+", the port after --listen's, which gossip uses,", err)
	}
	return nil
}

func listen(flag, address string) (net.Listener, error) {
	if _, _, err := split(flag, address); err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, bindError(flag, address, err)
	}
	return l, nil
}

func split(flag, address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, usageerror.Errorf("%s %.80q is not an address; write HOST:PORT or :PORT, with a port up to 65535", flag, address)
	}
	return host, int(number), nil
}

func bindError(flag, address string, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s is in use by another program; stop that, or choose another port with %s HOST:PORT", address, flag)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s needs privileges that you lack; choose a port above 1023 with %s HOST:PORT", address, flag)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s is not an address of this machine; give %s one that is, and put an outside address in --advertise", address, flag)
	}
	return fmt.Errorf("%w; check %s", err, flag)
}

// Close closes every socket. It is safe to call twice.
func (p *Ports) Close() {
	for _, socket := range []io.Closer{p.TLS, p.GossipTCP, p.GossipUDP, p.HTTP, p.Site} {
		if socket != nil {
			socket.Close()
		}
	}
}

// Port returns the port that l is bound to.
func Port(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

// Local returns the address at which a client on this machine reaches l.
func Local(l net.Listener) string {
	if l.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(Port(l)))
	}
	return l.Addr().String()
}

// SecureHTTP makes the --http port use TLS.
func (p *Ports) SecureHTTP(certificate tls.Certificate) {
	p.HTTP, p.secure = tls.NewListener(p.HTTP, &tls.Config{Certificates: []tls.Certificate{certificate}}), true
}

// HTTPURL returns the URL at which a client on this machine reaches the --http port.
func (p *Ports) HTTPURL() string {
	if p.secure {
		return "https://" + Local(p.HTTP)
	}
	return "http://" + Local(p.HTTP)
}

// MetricsAddress returns where other machines reach the --http port, given the node's advertised address. With TLS, it starts with
// https://.
func (p *Ports) MetricsAddress(address string) string {
	where := p.HTTP.Addr().String()
	if p.HTTP.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		host, _, _ := net.SplitHostPort(address) // Advertised has checked the address.
		where = net.JoinHostPort(host, strconv.Itoa(Port(p.HTTP)))
	}
	if p.secure {
		return "https://" + where
	}
	return where
}

// Advertised returns where other nodes reach the mTLS port. It uses the first of these that is usable: the --advertise setting,
// the address that the port is bound to, guess, and this machine's first address other than loopback.
func (p *Ports) Advertised(setting string, guess net.IP) (string, error) {
	port := strconv.Itoa(Port(p.TLS))
	if setting != "" {
		if _, _, err := net.SplitHostPort(setting); err != nil {
			setting = net.JoinHostPort(strings.Trim(setting, "[]"), port)
		}
		host, _, err := split("--advertise", setting)
		if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
			err = usageerror.Errorf("other nodes can't dial --advertise %.80q; give this machine's address or name", setting)
		}
		return setting, err
	}
	if !p.TLS.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		return p.TLS.Addr().String(), nil
	}
	if guess == nil || guess.IsLoopback() {
		guess = firstAddress()
	}
	return net.JoinHostPort(guess.String(), port), nil
}

func firstAddress() net.IP {
	addresses, _ := net.InterfaceAddrs() // On an error, the result is loopback.
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP
		}
	}
	return net.IPv4(127, 0, 0, 1)
}

// MaxHeaders bounds the headers of a request, because they are read before the sender is authenticated.
const MaxHeaders = 128 << 10

// ServeHTTP serves HTTP/1 and unencrypted HTTP/2 on listener until the server is closed.
func ServeHTTP(listener net.Listener, handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler: handler, Protocols: new(http.Protocols),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: MaxHeaders,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(listener) //nolint:errcheck // It returns only when it is closed.
	return server
}
