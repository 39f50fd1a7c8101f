package tunnel

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"holdco/internal/pipe"
)

func TestAReplyFollowsAHalfCloseAndIsCountedOnce(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	config := certified.Client().Transport.(*http.Transport).TLSClientConfig
	config.ServerName = "example.com"
	near, far, err := pipe.Pair()
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		service := tls.Server(far, certified.TLS)
		defer service.Close()
		request, _ := io.ReadAll(service) // A failed read makes the reply wrong, which the test checks.
		_, _ = service.Write(append(request, " and back"...))
	}()
	var counts []int64
	conn := Counted(tls.Client(near, config), func(sent, received int64) { counts = append(counts, sent, received) })
	if _, err := io.WriteString(conn, "there"); err != nil {
		t.Fatal(err)
	}
	if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if reply, err := io.ReadAll(conn); err != nil || string(reply) != "there and back" {
		t.Errorf("got %q, %v", reply, err)
	}
	conn.Close()
	conn.Close()
	if !slices.Equal(counts, []int64{5, 14}) {
		t.Errorf("counted %v", counts)
	}
}
