package drivertest

import (
	"fmt"
	"io"
	"net"
	"os"
)

// The test binary becomes a small network client when it is run as `HelperPath say NETWORK ADDRESS TEXT`,
// since not every host has one. It sends the text and prints the first answer.
func init() {
	if len(os.Args) != 5 || os.Args[0] != HelperPath || os.Args[1] != "say" {
		return
	}
	if err := say(os.Args[2], os.Args[3], os.Args[4]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func say(network, address, text string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, text); err != nil {
		return err
	}
	answer := make([]byte, 512)
	n, err := conn.Read(answer)
	fmt.Printf("%s", answer[:n])
	return err
}
