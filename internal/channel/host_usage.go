package channel

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

const (
	// MaxListed is the most processes that a Usage lists, and MaxCommandLine is the most bytes of each process's command line.
	MaxListed, MaxCommandLine = 100, 256
	// maxUsage bounds the report's JSON. It allows for every byte of every command line to be escaped.
	maxUsage = 256 << 10
)

// Usage asks init for a report. Init samples its processes for a moment, and needs no new process to answer.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	var report bytes.Buffer
	out := &LimitedWriter{W: &report, Left: maxUsage, Full: fmt.Errorf("%w: a report of over %d bytes", ErrProtocol, maxUsage)}
	if _, err := c.call(ctx, request{Usage: true}, Command{Stdout: out}); err != nil {
		return Usage{}, err
	}
	return parseUsage(report.Bytes())
}

func parseUsage(report []byte) (Usage, error) {
	var u Usage
	if json.Unmarshal(report, &u) != nil || len(u.Busiest) > MaxListed {
		return Usage{}, fmt.Errorf("%w: the report of usage is malformed", ErrProtocol)
	}
	for i, p := range u.Busiest {
		u.Busiest[i].Command = strings.ToValidUTF8(p.Command[:min(len(p.Command), MaxCommandLine)], "")
	}
	return u, nil
}
