// Package scrub overwrites secrets with asterisks in the replies that netguard, on a host, passes to a guest. It never changes a
// stream's length, so Content-Length and the framing of gRPC and WebSocket stay valid. It finds only the exact strings that it is
// given.
package scrub

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

const (
	// Secrets shorter than minLength are not scrubbed, because they would also match unrelated text.
	minLength = 8
	// When a read ends with what may be the start of a secret, those bytes are held back until the next read shows whether it is. A match of
	// up to maxExposedBytes is passed on anyway: it is often chance, and holding back a message's end would stall its protocol.
	maxExposedBytes = 3
)

// String returns text with its secrets overwritten.
func String(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= minLength && strings.Contains(text, secret) {
			masked := []byte(text)
			mask(masked, []byte(text), patterns(secrets))
			return string(masked)
		}
	}
	return text
}

func patterns(secrets []string) (list [][]byte) {
	for _, secret := range secrets {
		if len(secret) >= minLength {
			list = append(list, []byte(secret))
		}
	}
	return list
}

// mask finds each secret in raw, including overlapping ones, and overwrites the same positions in out.
func mask(out, raw []byte, secrets [][]byte) {
	for _, secret := range secrets {
		for at := 0; ; at++ {
			i := bytes.Index(raw[at:], secret)
			if i < 0 {
				break
			}
			at += i
			for j := range secret {
				out[at+j] = '*'
			}
		}
	}
}

// Reader returns r with its secrets overwritten, even if they span several reads. If a read ends just after the start of a
// secret, up to maxExposedBytes of that secret may show.
func Reader(r io.Reader, secrets []string) io.Reader {
	list := patterns(secrets)
	if len(list) == 0 {
		return r
	}
	return &reader{source: r, secrets: list}
}

type reader struct {
	source  io.Reader
	secrets [][]byte
	err     error

	raw, out    []byte // the same part of the stream, as read and as masked
	sent, ready int    // out[:sent] has been returned, and out[:ready] is safe to return
	partial     int    // how many bytes at the end of raw could be the start of a secret
}

func (r *reader) Read(p []byte) (int, error) {
	for r.sent == r.ready && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill(p)
	}
	n := copy(p, r.out[r.sent:r.ready])
	r.sent += n
	return n, nil
}

func (r *reader) fill(scratch []byte) {
	done := len(r.raw) - r.partial
	r.raw, r.out, r.sent = slices.Delete(r.raw, 0, done), slices.Delete(r.out, 0, done), r.sent-done
	var n int
	n, r.err = r.source.Read(scratch)
	r.raw, r.out = append(r.raw, scratch[:n]...), append(r.out, scratch[:n]...)
	clear(scratch[:n])
	mask(r.out, r.raw, r.secrets)
	r.partial, r.ready = 0, len(r.raw)
	for _, secret := range r.secrets {
		for length := min(len(secret)-1, len(r.raw)); length > r.partial; length-- {
			if tail := r.raw[len(r.raw)-length:]; tail[0] == secret[0] && bytes.HasPrefix(secret, tail) {
				r.partial = length
			}
		}
	}
	if r.partial > maxExposedBytes && r.err == nil {
		r.ready = max(r.sent, len(r.raw)-r.partial)
	}
}
