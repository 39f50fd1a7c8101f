package mcpline

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestABadLineGetsAnErrorAndTheSessionGoesOn(t *testing.T) {
	const ping = `{"jsonrpc":"2.0","id":7,"method":"ping"}`
	for version, batch := range map[string]string{"2025-06-18": "not in a list", "2025-03-26": `[{"jsonrpc":"2.0","id":7,"result"`} {
		in, send := io.Pipe()
		answers, out := io.Pipe()
		ended := make(chan error)
		go func() { ended <- mcp.NewServer(&mcp.Implementation{Name: "test"}, nil).Run(t.Context(), New(in, out)) }()
		lines := bufio.NewReader(answers)
		for _, c := range [][2]string{
			{"hello", "-32700"},
			{`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"` + version + `"}}`, "serverInfo"},
			{`{"jsonrpc":`, "-32700"},
			{ping + ping, "-32700"},
			{"42", "-32600"},
			{"null", "-32600"},
			{`{"id":1,"method":"ping"}`, "-32600"},
			{"[]", "-32600"},
			{"[" + ping + "]", batch},
			{strings.Repeat(" ", maxLine) + ping, "16 MiB"},
			{"\n\ufeff" + strings.Replace(ping, "7", "8", 1) + " \r", `"id":8,"result"`},
		} {
			fmt.Fprintln(send, c[0])
			if got, err := lines.ReadString('\n'); err != nil || !strings.Contains(got, c[1]) {
				t.Fatalf("%.80q got %q and the error %v, want %s", c[0], got, err, c[1])
			}
		}
		send.Close()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}
}
