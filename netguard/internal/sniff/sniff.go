// Package sniff reads a guest's first message on a connection, to tell netguard, on a host, its protocol and the host that it
// names. It never writes, and reads no more than it needs.
package sniff

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Protocol is the protocol of a connection's first message.
type Protocol int

// The protocols that Read recognizes. H2C is HTTP/2 without TLS, whose first message names no host.
const (
	Other Protocol = iota
	TLS
	HTTP
	H2C
)

const maxOpening = 80 << 10

// Opening describes a client's first message.
type Opening struct {
	Protocol Protocol
	Host     string      // the server name or the Host header, unchecked
	ALPN     []string    // the protocols that a TLS client offers
	Header   http.Header // the header of an HTTP request
	Bytes    []byte      // all that was read
}

var (
	methods     = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PRI")
	requestLine = regexp.MustCompile(`^\S+ +\S.* HTTP/\d\.\d\s*$`)
)

// Read reads a client's first message. A message that starts like TLS or HTTP but is invalid is an error, and not Other, because a
// lenient server might find in it a host name that netguard never checked. Opening.Bytes is set even on an error.
func Read(r io.Reader) (o Opening, err error) {
	var seen bytes.Buffer
	in, done := buffered(io.TeeReader(io.LimitReader(r, maxOpening), &seen))
	defer done()
	switch {
	case startsWith(in, "\x16\x03"):
		o, err = readHello(in)
	case startsRequest(in):
		o, err = readRequest(in)
	}
	if err != nil && seen.Len() >= maxOpening {
		err = fmt.Errorf("the connection's first message is longer than %d KiB", maxOpening>>10)
	}
	o.Bytes = seen.Bytes()
	return o, err
}

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

func buffered(r io.Reader) (in *bufio.Reader, done func()) {
	in = readers.Get().(*bufio.Reader)
	in.Reset(r)
	return in, func() {
		in.Reset(nil)
		readers.Put(in)
	}
}

// startsWith reports whether in starts with prefix. It waits for more bytes only while those so far match.
func startsWith(in *bufio.Reader, prefix string) bool {
	for i := range len(prefix) {
		if b, err := in.Peek(i + 1); err != nil || b[i] != prefix[i] {
			return false
		}
	}
	return true
}

// startsRequest reports whether in starts like an HTTP request. It recognizes the usual methods however the bytes arrive, and any
// other method if the whole request line has already arrived.
func startsRequest(in *bufio.Reader) bool {
	if slices.ContainsFunc(methods, func(method string) bool { return startsWith(in, method+" ") }) {
		return true
	}
	ahead, _ := in.Peek(in.Buffered())
	line, _, whole := bytes.Cut(ahead, []byte("\n"))
	return whole && requestLine.Match(line)
}

func readRequest(in *bufio.Reader) (Opening, error) {
	line, err := in.ReadString('\n')
	switch {
	case err != nil:
		return Opening{}, fmt.Errorf("the HTTP request's first line has no end: %w", err)
	case line == "PRI * HTTP/2.0\r\n":
		return Opening{Protocol: H2C}, nil
	case !requestLine.MatchString(line): // Redis and memcached also have a command named GET.
		return Opening{}, nil
	}
	again, done := buffered(io.MultiReader(strings.NewReader(line), in))
	defer done()
	r, err := http.ReadRequest(again)
	if err != nil {
		return Opening{}, fmt.Errorf("the HTTP request is not valid: %w", err)
	}
	return Opening{Protocol: HTTP, Host: r.Host, Header: r.Header}, nil
}

// readHello lets crypto/tls reassemble and parse the ClientHello, and then aborts the handshake. So the hello is parsed by the
// same code that serves the connection if netguard intercepts it.
func readHello(in io.Reader) (o Opening, err error) {
	err = tls.Server(readOnly{in: in}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		o = Opening{Protocol: TLS, Host: hello.ServerName, ALPN: hello.SupportedProtos}
		return nil, errors.ErrUnsupported
	}}).Handshake()
	if o.Protocol != TLS {
		return o, fmt.Errorf("the TLS ClientHello is not valid: %w", err)
	}
	return o, nil
}

// readOnly implements just enough of net.Conn for a handshake that stops at the hello. It discards writes.
type readOnly struct {
	net.Conn
	in io.Reader
}

func (c readOnly) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c readOnly) Write(p []byte) (int, error) { return len(p), nil }
