package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Digest returns the SHA-256 of a message, in hexadecimal. It hashes sorted JSON, which omits unset fields, so the hash stays the same
// when the message's type gains a field. The message must have passed its checks, or have come over gRPC, so that it can be encoded.
func Digest(m proto.Message) string {
	var tree any
	text, err := protojson.Marshal(m)
	if err == nil {
		err = json.Unmarshal(text, &tree)
	}
	if err == nil {
		text, err = json.Marshal(tree)
	}
	if err != nil {
		text, _ = proto.MarshalOptions{Deterministic: true}.Marshal(m) // JSON can't hold a duration that is out of range.
	}
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
