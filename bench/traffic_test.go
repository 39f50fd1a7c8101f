//go:build full

package bench

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// The benchmarks of network traffic need a client, and a server that stands for the internet, called the origin. Each is a child
// process of this test program, and these flags tell the child which role to play.
var (
	trafficFlag = flag.String("traffic", "", "the traffic that this process sends, for a row")
	originFlag  = flag.String("origin", "", "the key and certificate with which this process is the origin, for a row")
)

const (
	originName    = "origin.test"
	originAddress = "203.0.113.1"
	pageSize      = 1 << 10
	bulkChunk     = 256 << 10
)

// traffic describes one round of a client's work.
type traffic struct {
	// Kind is up, down, connections or requests.
	Kind string
	// To is the address to connect to. If it is a name, it is first looked up at Resolver.
	To, Resolver string
	// These are for the kind "requests". Connect says that To is a proxy that expects CONNECT, and CA is the only CA to trust.
	Connect bool
	CA      []byte
	// The round ends after Count connections or requests, or else after Time.
	Count int64
	Time  time.Duration
}

// trafficResult is the result of a round. Count is in bytes, connections or requests.
type trafficResult struct {
	Count int64
	Took  time.Duration
}

func (s trafficResult) perSecond() float64 { return float64(s.Count) / s.Took.Seconds() }
func (s trafficResult) gigabits() float64  { return s.perSecond() * 8 / 1e9 }

// TestTraffic is not a test. It is the main function of the child process that acts as a client.
func TestTraffic(t *testing.T) {
	if *trafficFlag == "" {
		t.Skip("make bench runs this")
	}
	var c traffic
	check(t, json.Unmarshal([]byte(*trafficFlag), &c))
	if c.Resolver != "" {
		host, port, err := net.SplitHostPort(c.To)
		check(t, err)
		resolver := net.Resolver{Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", c.Resolver) }}
		found, err := resolver.LookupIP(t.Context(), "ip4", host+".")
		check(t, err)
		c.To = net.JoinHostPort(found[0].String(), port)
	}
	result, err := map[string]func() (trafficResult, error){"up": c.up, "down": c.down, "connections": c.connections, "requests": c.requests}[c.Kind]()
	check(t, err)
	check(t, json.NewEncoder(os.Stdout).Encode(result))
}

// open connects and sends an HTTP request's header. netguard reads the host name from that header, and needs it to match the rule
// that allows the connection.
func (c traffic) open() (*net.TCPConn, error) {
	conn, err := net.Dial("tcp", c.To)
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(conn, "GET /%s HTTP/1.1\r\nHost: %s\r\n\r\n", c.Kind, originName)
	return conn.(*net.TCPConn), err
}

// up sends bytes for c.Time, and ends when the origin has confirmed that all of them arrived.
func (c traffic) up() (s trafficResult, err error) {
	conn, err := c.open()
	if err != nil {
		return s, err
	}
	defer conn.Close()
	began, chunk := time.Now(), make([]byte, bulkChunk)
	for ; err == nil && time.Since(began) < c.Time; s.Count += bulkChunk {
		_, err = conn.Write(chunk)
	}
	err = errors.Join(err, conn.CloseWrite())
	receipt, unread := io.ReadAll(conn)
	if string(receipt) != fmt.Sprint(s.Count) {
		err = errors.Join(err, unread, fmt.Errorf("of %d bytes, the origin got %q", s.Count, receipt))
	}
	return trafficResult{s.Count, time.Since(began)}, err
}

func (c traffic) down() (s trafficResult, err error) {
	conn, err := c.open()
	if err != nil {
		return s, err
	}
	defer conn.Close()
	began, chunk := time.Now(), make([]byte, bulkChunk)
	for err == nil && time.Since(began) < c.Time {
		var n int
		n, err = conn.Read(chunk)
		s.Count += int64(n)
	}
	return trafficResult{s.Count, time.Since(began)}, err
}

func (c traffic) connections() (trafficResult, error) {
	return c.repeat(8, func(int) error {
		conn, err := c.open()
		if err != nil {
			return err
		}
		defer conn.Close()
		if reply, err := io.ReadAll(conn); string(reply) != "!" {
			return errors.Join(err, fmt.Errorf("the reply is %q", reply))
		}
		return nil
	})
}

// requests times HTTPS requests, without their handshakes. It first checks that the proxy refuses a forbidden path, and warms up
// each connection with an allowed one.
func (c traffic) requests() (trafficResult, error) {
	get := func(conn *bufio.ReadWriter, path string, status int) error {
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n", path, originName)
		if err := conn.Flush(); err != nil {
			return err
		}
		reply, err := http.ReadResponse(conn.Reader, nil)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		n, err := io.Copy(io.Discard, reply.Body)
		if reply.StatusCode != status || status == http.StatusOK && n != pageSize {
			return fmt.Errorf("%s gave %s and %d bytes", path, reply.Status, n)
		}
		return err
	}
	conns := make([]*bufio.ReadWriter, 1+16)
	for i := range conns {
		conn, err := c.secure()
		if err != nil {
			return trafficResult{}, err
		}
		defer conn.Close()
		conns[i] = bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
		if i == 0 {
			err = get(conns[i], "/admin", http.StatusForbidden)
		} else {
			err = get(conns[i], "/docs/first", http.StatusOK)
		}
		if err != nil {
			return trafficResult{}, err
		}
	}
	return c.repeat(len(conns)-1, func(i int) error { return get(conns[1+i], "/docs/guide/page.html", http.StatusOK) })
}

func (c traffic) secure() (net.Conn, error) {
	conn, err := net.Dial("tcp", c.To)
	if err != nil {
		return nil, err
	}
	if c.Connect {
		fmt.Fprintf(conn, "CONNECT %s:443 HTTP/1.1\r\nHost: %[1]s:443\r\n\r\n", originName)
		if _, err := readHead(bufio.NewReader(conn)); err != nil {
			return nil, err
		}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	return tls.Client(conn, &tls.Config{ServerName: originName, RootCAs: roots, NextProtos: []string{"http/1.1"}}), nil
}

func (c traffic) repeat(clients int, once func(client int) error) (trafficResult, error) {
	var begun, done atomic.Int64
	var all errgroup.Group
	began := time.Now()
	for i := range clients {
		all.Go(func() error {
			for ; begun.Add(1) <= c.Count && time.Since(began) < c.Time; done.Add(1) {
				if err := once(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := all.Wait()
	return trafficResult{done.Load(), time.Since(began)}, err
}

// readHead reads an HTTP header, and returns its first line.
func readHead(in *bufio.Reader) (string, error) {
	first, err := in.ReadString('\n')
	for line := first; err == nil && line != "\r\n"; {
		line, err = in.ReadString('\n')
	}
	return first, err
}

// TestOrigin is not a test. It is the main function of the child process that acts as the origin, the server that stands for the
// internet.
func TestOrigin(t *testing.T) {
	if *originFlag == "" {
		t.Skip("make bench runs this")
	}
	plain, err := net.Listen("tcp", originAddress+":80")
	check(t, err)
	secure, err := net.Listen("tcp", originAddress+":443")
	check(t, err)
	go acceptAll(plain, answerTraffic)
	page := []byte(strings.Repeat("x", pageSize))
	server := http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = w.Write(page) // the client notices a failure
	})}
	server.Protocols.SetHTTP1(true) // Squid speaks nothing newer.
	fmt.Println("listening")
	t.Fatal(server.ServeTLS(secure, *originFlag, *originFlag))
}

func acceptAll(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go serve(conn)
	}
}

// answerTraffic is the server's end of a connection for traffic of the kind "up", "down" or "connections". It ignores errors, since
// the client reports them.
func answerTraffic(conn net.Conn) {
	defer conn.Close()
	in := bufio.NewReaderSize(conn, 256)
	switch line, err := readHead(in); {
	case strings.HasPrefix(line, "GET /up "):
		total, chunk := 0, make([]byte, bulkChunk)
		for err == nil {
			var n int
			n, err = in.Read(chunk)
			total += n
		}
		fmt.Fprint(conn, total)
	case strings.HasPrefix(line, "GET /down "):
		for chunk := make([]byte, bulkChunk); err == nil; {
			_, err = conn.Write(chunk)
		}
	default:
		fmt.Fprint(conn, "!")
	}
}
