// Package token encodes and parses join tokens and API tokens, for servers, joining nodes and clients. A token carries all that
// its holder needs: the servers' addresses, the CA to trust, and a secret. The role in a token's text only serves to make errors
// clear. Servers trust only the role that they have stored.
package token

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"strings"
)

const prefix = "holdco1" // The digit is the format's version.

const secretSize = 24

type Token struct {
	Role    string
	CA      [sha256.Size]byte // the hash of the CA's certificate
	Secret  [secretSize]byte
	Servers []string
}

var (
	errNotToken = errors.New("that is not a Holdco token, which starts with " + prefix + "_; make one with `holdco token create --role ROLE` on a server")
	errDamaged  = errors.New("the token is damaged, most likely cut short when it was copied; copy it again as one line")
)

// Encode returns the token's text. The text has a checksum, so that a badly copied token gets a different error from a token that
// the cluster doesn't know.
func (t Token) Encode() string {
	body := append(append(t.CA[:], t.Secret[:]...), strings.Join(t.Servers, ",")...)
	body = binary.BigEndian.AppendUint32(body, checksum(t.Role, body))
	return prefix + "_" + t.Role + "_" + base64.RawURLEncoding.EncodeToString(body)
}

func checksum(role string, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(role)), crc32.IEEETable, body)
}

// Parse reads what Encode wrote. Its errors never quote the text.
func Parse(text string) (Token, error) {
	parts := strings.SplitN(strings.TrimSpace(text), "_", 3)
	if parts[0] != prefix {
		return Token{}, errNotToken
	}
	if len(parts) != 3 {
		return Token{}, errDamaged
	}
	t := Token{Role: parts[1]}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(parts[2])
	if err != nil || len(raw) < sha256.Size+secretSize+crc32.Size {
		return Token{}, errDamaged
	}
	body, sum := raw[:len(raw)-crc32.Size], raw[len(raw)-crc32.Size:]
	if checksum(t.Role, body) != binary.BigEndian.Uint32(sum) {
		return Token{}, errDamaged
	}
	body = body[copy(t.CA[:], body):]
	body = body[copy(t.Secret[:], body):]
	t.Servers = strings.FieldsFunc(string(body), func(r rune) bool { return r == ',' })
	return t, nil
}

// ID returns the key under which a token with this secret is stored. The secret itself is never stored.
func ID(secret []byte) string {
	sum := sha256.Sum256(secret)
	return hex.EncodeToString(sum[:])
}

// ShortID is how many characters of a token's ID are shown to users.
const ShortID = 12
