package sniff

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

// tap is a fake connection that stores what a client writes, and never answers.
type tap struct {
	net.Conn
	sent []byte
}

func (t *tap) Write(p []byte) (int, error) { t.sent = append(t.sent, p...); return len(p), nil }
func (t *tap) Read([]byte) (int, error)    { return 0, io.EOF }

func hello(name string) string {
	var t tap
	_ = tls.Client(&t, &tls.Config{ServerName: name, NextProtos: []string{"h2"}}).Handshake()
	return string(t.sent)
}

func TestAnOpeningIsKnownHoweverItIsDivided(t *testing.T) {
	for _, c := range []struct {
		text     string
		protocol Protocol
		host     string
	}{
		{hello("example.com"), TLS, "example.com"},
		{hello("203.0.113.9"), TLS, ""},
		{"GET / HTTP/1.1\r\nhost: example.com:8080\r\n\r\n", HTTP, "example.com:8080"},
		{"GET http://real.com/ HTTP/1.1\r\nHost: decoy.com\r\n\r\n", HTTP, "real.com"},
		{"PRI * HTTP/2.0\r\n", H2C, ""},
		{"GET key\r\n", Other, ""},
		{"SSH-2.0-client\r\n", Other, ""},
	} {
		// The reader fails after the message, to catch a read too far. On a real socket, such a read would block.
		for _, in := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			o, err := Read(io.MultiReader(in, iotest.ErrReader(io.ErrNoProgress)))
			if err != nil || o.Protocol != c.protocol || o.Host != c.host {
				t.Errorf("%.40q: got %v, %q and %v", c.text, o.Protocol, o.Host, err)
			}
		}
	}
}

func TestWhatAServerMightFindANameInIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		hello("example.com")[:100]:                                    "ClientHello",
		"GET / HTTP/1.1\r\nHost: a.com\r\nHost: b.com\r\n\r\n":        "not valid",
		"GET / HTTP/1.1\r\nPad: " + strings.Repeat("x", 2*maxOpening): "longer than 80 KiB",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v", text, err)
		}
	}
}

// FuzzClientHello checks that no byte is lost, and that splitting a hello across reads doesn't change the name that is found.
func FuzzClientHello(f *testing.F) {
	for _, seed := range []string{hello("example.com"), hello("203.0.113.9"), "\x16\x03\x01\x00\x04\x01\x00\x00\x00", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bytes.NewReader(data)
		o, err := Read(in)
		if !bytes.Equal(o.Bytes, data[:len(data)-in.Len()]) || len(o.Bytes) > maxOpening {
			t.Fatalf("kept %d bytes of the %d that it read", len(o.Bytes), len(data)-in.Len())
		}
		if !bytes.HasPrefix(data, []byte("\x16\x03")) {
			return
		}
		if err == nil && o.Protocol != TLS {
			t.Error("what starts as TLS passed for something else")
		}
		if slow, _ := Read(iotest.OneByteReader(bytes.NewReader(data))); slow.Host != o.Host || slow.Protocol != o.Protocol {
			t.Errorf("whole it names %q, and byte by byte %q", o.Host, slow.Host)
		}
	})
}
