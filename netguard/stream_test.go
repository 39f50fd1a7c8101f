package netguard

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"
)

func TestAStreamIsPassedOnAsItComesEvenWhileScrubbed(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		goOn := make(chan bool)
		w.site("api.com", func(out http.ResponseWriter, _ *http.Request) {
			stream(out, "data: first\n\ndata: "+realKey[:10])
			<-goOn
			stream(out, realKey[10:]+"\n\n")
		})
		w.settings.Secrets = []Secret{secretFor("api.com")}
		w.setRules("allow api.com")
		reply := w.send(c, request("GET https://api.com/", ""))
		body := bufio.NewReader(reply.Body)
		w.readUntil(body, "first")
		close(goOn)
		w.expect(string(must(io.ReadAll(body))), "\ndata: "+strings.Repeat("*", len(realKey))+"\n\n")
	})
}

func TestALargeCompressedBodyIsStreamedUntouched(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		noise := make([]byte, 4<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		pack, began := []byte(compress("gzip", string(noise))), make(chan bool)
		w.site("git.com", func(out http.ResponseWriter, r *http.Request) {
			head := make([]byte, 100)
			_, _ = io.ReadFull(r.Body, head)
			close(began)
			rest, _ := io.ReadAll(r.Body)
			out.Header().Set("Content-Encoding", r.Header.Get("Content-Encoding"))
			_, _ = out.Write(append(head, rest...))
		})
		w.setRules("allow git.com POST")
		body, sending := io.Pipe()
		go func() {
			_, _ = sending.Write(pack[:1<<16])
			<-began // This would block for ever if netguard buffered the whole body.
			_, _ = sending.Write(pack[1<<16:])
			sending.Close()
		}()
		r := request("POST https://git.com/git-receive-pack", "", "Content-Encoding: gzip", "Expect: 100-continue")
		r.Body, r.ContentLength = body, -1
		reply := w.send(c, r)
		if back, err := io.ReadAll(reply.Body); err != nil || !bytes.Equal(back, pack) || reply.Header.Get("Content-Encoding") != "gzip" {
			w.Errorf("got %d bytes (%x) and %v, want %d", len(back), sha256.Sum256(back), err, len(pack))
		}
	})
}

// Debian 12's git can corrupt a push if the HTTP/2 window is larger than its socket's buffer (see uploadWindow). That happens only
// occasionally, so this test checks the size of the window instead of pushing.
func TestAnUploadsWindowFitsAGuestsSocket(t *testing.T) {
	w := newTestNet(t)
	w.site("git.com", echoRequest)
	w.setRules("allow git.com POST")
	conn := w.connect("git.com:80")
	_, _ = io.WriteString(conn, http2.ClientPreface)
	settings := must(http2.NewFramer(nil, conn).ReadFrame()).(*http2.SettingsFrame)
	if window, given := settings.Value(http2.SettingInitialWindowSize); given && window > 64<<10 {
		t.Errorf("a stream may have %d bytes in flight", window)
	}
}

func TestEachSideNegotiatesItsOwnVersionAndKeepsTrailers(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.setRules("allow *.com POST")
		for name, want := range map[string]string{"h2": "HTTP/2.0", "http/1.1": "HTTP/1.1"} {
			host := name[:2] + ".com"
			listener, _ := w.listen(host + ":443")
			w.serveHTTP(tls.NewListener(listener, w.serverTLS(host, name)), func(out http.ResponseWriter, r *http.Request) {
				fmt.Fprint(out, r.Proto, " ", r.Header.Get("Te"))
				out.(http.Flusher).Flush()
				out.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
			})
			reply := w.send(c, request("POST https://"+host+"/", "", "Te: trailers"))
			w.expect(summary(reply)+" "+reply.Trailer.Get("Grpc-Status"), "200 "+want+" trailers 0")
			reply.Body.Close()
		}
	})
}

func upgradeRequest(path, protocol string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: api.com\r\nConnection: Upgrade\r\nUpgrade: " + protocol + "\r\n\r\n"
}

// serveUpgrades serves api.com, which accepts any protocol upgrade at /socket and then echoes what it gets.
func (w *testNet) serveUpgrades() {
	w.site("api.com", func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/socket" || r.Header.Get("Upgrade") == "" {
			_, _ = io.WriteString(out, "no upgrade")
			return
		}
		conn, buffered, err := http.NewResponseController(out).Hijack()
		if err != nil {
			w.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, buffered)
	})
}

func TestBytesAreRelayedOnlyAfterARealWebSocketUpgrade(t *testing.T) {
	w := newTestNet(t)
	w.serveUpgrades()
	w.settings.Secrets = []Secret{secretFor("api.com")}
	w.setRules("allow api.com GET")
	open := func() *tls.Conn { return tls.Client(w.connect("api.com:443"), w.guestTLS("api.com")) }
	forbidden := strings.Replace(get("api.com"), "GET", "DELETE", 1)
	for _, declined := range []string{upgradeRequest("/other", "websocket"), upgradeRequest("/socket", "h2c")} {
		conn := open()
		w.expect(exchangeRaw(conn, declined), "200 no upgrade")
		w.expect(exchangeRaw(conn, forbidden), "403")
	}
	conn := open()
	w.expect(exchangeRaw(conn, upgradeRequest("/socket", "websocket")), "101")
	if !echoes(conn, "\x81\x02hi") {
		t.Error("frames don't pass")
	}
	w.setRules("allow api.com POST")
	w.expectReset(conn)
}
