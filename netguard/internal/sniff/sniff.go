// Package sniff reads a client's first message to learn its protocol and the host that it names.
// It never writes, and reads no further than it must to know.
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
	"strings"
	"sync"
)

// Protocol is what a connection starts as.
type Protocol int

// H2C is HTTP/2 without TLS, whose first message names no host.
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
	ALPN     []string    // of TLS
	Header   http.Header // of HTTP
	Bytes    []byte      // all that was read
}

var (
	methods     = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY PRI")
	requestLine = regexp.MustCompile(`^\S+ +\S.* HTTP/\d\.\d\s*$`)
)

// Read returns an error for what starts as TLS or HTTP but isn't valid, since a server might find
// a name in it all the same. Bytes is set in either case.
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

// startsWith waits for more only while what has come so far fits.
func startsWith(in *bufio.Reader, prefix string) bool {
	for i := range len(prefix) {
		if b, err := in.Peek(i + 1); err != nil || b[i] != prefix[i] {
			return false
		}
	}
	return true
}

// startsRequest knows the usual methods however they are divided, and any other whose line is at hand.
func startsRequest(in *bufio.Reader) bool {
	for _, method := range methods {
		if startsWith(in, method+" ") {
			return true
		}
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
	case !requestLine.MatchString(line): // Redis and memcached have a GET too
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

// readHello has crypto/tls do the reassembling and the parsing, and stops it there. So a hello is
// read here just as it is where the connection is intercepted.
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

// readOnly has as much of net.Conn as a handshake that stops at the hello uses.
type readOnly struct {
	net.Conn
	in io.Reader
}

func (c readOnly) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c readOnly) Write(p []byte) (int, error) { return len(p), nil }
