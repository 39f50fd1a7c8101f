package channel

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

const (
	// MaxListed is how many processes a Usage lists, and MaxCommandLine how many bytes it gives of each.
	MaxListed, MaxCommandLine = 100, 256
	// maxUsage leaves room for every byte of those to be escaped.
	maxUsage = 256 << 10
)

// Usage is what a guest says of its processes, init aside.
type Usage struct {
	// MilliCPUs is the load, where 1000 is one busy CPU.
	MilliCPUs uint32
	// Memory is the sum of the processes' resident bytes.
	Memory    uint64
	Processes uint32
	// Busiest lists processes by load, and then by memory.
	Busiest []Process
}

// Process is one process in a Usage.
type Process struct {
	Pid, User, MilliCPUs uint32
	Memory               uint64
	Command              string
}

// Meter is a Guest that can report its usage.
type Meter interface {
	Usage() (Usage, error)
}

// Usage asks the guest, which watches its processes for a moment before it answers. It needs no new process there.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	var said bytes.Buffer
	out := &limitWriter{w: &said, left: maxUsage, full: fmt.Errorf("%w: a report of over %d bytes", ErrProtocol, maxUsage)}
	if _, err := c.call(ctx, request{Usage: true}, Command{Stdout: out}); err != nil {
		return Usage{}, err
	}
	return parseUsage(said.Bytes())
}

func parseUsage(said []byte) (Usage, error) {
	var u Usage
	if json.Unmarshal(said, &u) != nil || len(u.Busiest) > MaxListed {
		return Usage{}, fmt.Errorf("%w: the report of usage is malformed", ErrProtocol)
	}
	for i, p := range u.Busiest {
		u.Busiest[i].Command = strings.ToValidUTF8(p.Command[:min(len(p.Command), MaxCommandLine)], "")
	}
	return u, nil
}

func reportUsage(m Meter, w io.Writer) error {
	u, err := m.Usage()
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(u)
}
