package gitserver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"holdco/internal/lazyre"
	"holdco/office"
)

// This file implements the parts of gitprotocol-pack(5) that are needed to check a push: the list of ref updates that opens it,
// and the report that answers it.

const (
	flushPacket = "0000"
	// maxPacket is the most bytes that the protocol allows in a packet, including the four digits that give its length.
	maxPacket = 65520
	// maxCommands bounds the bytes that come before a push's pack.
	maxCommands = 4 << 20

	bandReport   = "\x01"
	bandProgress = "\x02"
)

var (
	objectID = lazyre.New(`^[0-9a-f]{40}$`)
	// updateLine and shallowLine are stricter than git's own parser, so that no ref update can slip past the host's checks and
	// reach git.
	updateLine  = lazyre.New(`^([0-9a-f]{40}) ([0-9a-f]{40}) ([^\x00-\x20\x7f]+)(?:\x00([ -~]*))?\n?$`)
	shallowLine = lazyre.New(`^shallow [0-9a-f]{40}\n?$`)
	noObject    = strings.Repeat("0", 40)
)

// pushCommands is the start of a push: the ref updates that it asks for, and the client's capabilities.
type pushCommands struct {
	updates      []office.Ref
	capabilities []string
	// shallow lists the commits at which the client's history ends.
	shallow []ref
	// raw is what git is given. It lacks the shallow commits, which expectShallow handles.
	raw bytes.Buffer
}

// readCommands reads the start of a push, and leaves r at the first byte of the pack.
func readCommands(r io.Reader) (*pushCommands, error) {
	c := &pushCommands{}
	r = io.LimitReader(r, maxCommands)
	for {
		line, err := readPacket(r)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("its list of refs is cut short, or longer than %d MiB", maxCommands>>20)
		} else if err != nil {
			return nil, err
		}
		switch match := updateLine().FindStringSubmatch(line); {
		case line == "":
			c.raw.WriteString(flushPacket)
			return c, nil
		case match != nil:
			c.raw.WriteString(packet(line))
			c.updates = append(c.updates, office.Ref{Old: match[1], New: match[2], Name: match[3]})
			c.capabilities = append(c.capabilities, strings.Fields(match[4])...)
		case !shallowLine.MatchString(line):
			return nil, fmt.Errorf("%.100q is not a ref update", line)
		case len(c.shallow) == maxRefs:
			return nil, fmt.Errorf("its history is cut off at more than %d commits", maxRefs)
		default:
			c.shallow = append(c.shallow, ref{id: strings.Fields(line)[1]})
		}
	}
}

// readPacket reads one pkt-line. It returns "" for a flush packet.
func readPacket(r io.Reader) (string, error) {
	var digits [4]byte
	if _, err := io.ReadFull(r, digits[:]); err != nil || string(digits[:]) == flushPacket {
		return "", err
	}
	size, err := strconv.ParseUint(string(digits[:]), 16, 16)
	if err != nil || size <= 4 || size > maxPacket {
		return "", fmt.Errorf("%q is not a packet's length", digits)
	}
	line := make([]byte, size-4)
	_, err = io.ReadFull(r, line)
	return string(line), err
}

func packet(payload string) string { return fmt.Sprintf("%04x%s", len(payload)+4, payload) }

// band splits data into packets on the given side band, for a client that asked for side-band-64k.
func band(number, data string) string {
	var out strings.Builder
	for piece := range slices.Chunk([]byte(data), maxPacket-5) {
		out.WriteString(packet(number + string(piece)))
	}
	return out.String()
}

func (c *pushCommands) banded() bool { return slices.Contains(c.capabilities, "side-band-64k") }

// remark encodes a line for the worker's git to print after "remote:".
func (c *pushCommands) remark(text string) string {
	if !c.banded() {
		return ""
	}
	return band(bandProgress, text+"\n")
}

// reject encodes a report that no ref was updated, and why. It is used in place of an HTTP error, whose text git would not show.
func (c *pushCommands) reject(r *refusal) string {
	var report strings.Builder
	report.WriteString(packet("unpack ok\n"))
	for _, update := range c.updates {
		line := "ng " + update.Name + " " + r.rule
		report.WriteString(packet(line[:min(len(line), maxPacket-5)] + "\n"))
	}
	report.WriteString(flushPacket)
	if !c.banded() {
		return report.String()
	}
	return c.remark(r.Error()) + band(bandReport, report.String()) + flushPacket
}
