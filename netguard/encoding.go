package netguard

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

var errEncoding = errors.New("unreadable Content-Encoding")

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

// decoded returns a reader that undoes a body's Content-Encoding. Closing the reader leaves body open.
func decoded(h http.Header, body io.Reader) (r io.ReadCloser, err error) {
	switch encoding := contentEncoding(h); encoding {
	case "":
		return io.NopCloser(body), nil
	case "gzip", "x-gzip":
		r, err = gzip.NewReader(body)
	case "deflate":
		r, err = zlib.NewReader(body)
	case "br":
		return io.NopCloser(brotli.NewReader(body)), nil
	case "zstd":
		var z *zstd.Decoder // The limit on the window is the one that RFC 9659 sets for HTTP.
		if z, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20)); err == nil {
			r = z.IOReadCloser()
		}
	default:
		err = fmt.Errorf("%.40q is not one of gzip, deflate, br and zstd", encoding)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errEncoding, err)
	}
	return r, nil
}

func contentEncoding(h http.Header) string {
	if encoding := strings.ToLower(strings.Join(h.Values("Content-Encoding"), ",")); encoding != "identity" {
		return encoding
	}
	return ""
}

// decodeReply decompresses a reply's body in place. Some servers compress although they were asked not to.
func decodeReply(reply *http.Response) error {
	if contentEncoding(reply.Header) == "" || reply.ContentLength == 0 || reply.Request.Method == http.MethodHead {
		return nil
	}
	body := reply.Body
	plain, err := decoded(reply.Header, body)
	if err != nil {
		return err
	}
	reply.Body = readCloser{plain, func() error { plain.Close(); return body.Close() }}
	reply.ContentLength = -1
	deleteHeaders(reply.Header, "Content-Encoding", "Content-Length")
	return nil
}
