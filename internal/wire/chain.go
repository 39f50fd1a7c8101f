package wire

import (
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/protobuf/encoding/protowire"
)

// EventHash is the link from an encoded event to the next one of its host.
func EventHash(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// WithDetail adds an encoded Struct to an encoded event.
func WithDetail(event, detail []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(event, 7, protowire.BytesType), detail)
}
