package node

import (
	"fmt"
	"net"
	"testing"
)

func TestAdvertiseMayLeaveOutItsPort(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for setting, host := range map[string]string{"a.example": "a.example", "::1": "[::1]", "[::1]": "[::1]"} {
		if got, err := (&Ports{TLS: listener}).Advertised(setting, nil); err != nil || got != fmt.Sprint(host, ":", Port(listener)) {
			t.Errorf("%s gives %q, with the error %v", setting, got, err)
		}
	}
}
