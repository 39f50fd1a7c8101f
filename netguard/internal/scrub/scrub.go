// Package scrub overwrites secrets in a stream with asterisks. It never changes a stream's length,
// so Content-Length and the framing of gRPC and WebSocket stay true. It finds only the spellings
// that it is given.
package scrub

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

const (
	// Shorter values would be found in text that has nothing to do with them.
	minLength = 8
	// A read that ends in the first few bytes of a secret is passed on whole. Holding them back
	// would stall any conversation in which a message happens to end that way.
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

// mask overwrites in out each secret that is in raw, overlapping ones too.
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

// Reader returns r with its secrets overwritten, however reads divide them. Of a secret that is
// divided just after its start, up to three bytes show.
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

	raw, out    []byte // the same stretch of the stream, as read and as masked
	sent, ready int    // how much of out has been passed on, and may be
	partial     int    // how much of its end could begin a secret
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
