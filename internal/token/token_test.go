package token

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

func sample(servers ...string) Token {
	t := Token{Role: "agent", Servers: append([]string{}, servers...)}
	// In base64 these bytes become underscores, which tests that Parse does not mistake them for the separators of a token's parts.
	copy(t.CA[:], strings.Repeat("\xff", len(t.CA)))
	copy(t.Secret[:], "a secret of 24 bytes....")
	return t
}

func TestRoundTrip(t *testing.T) {
	for _, want := range []Token{sample(), sample("a.example:7400", "[2001:db8::1]:7400")} {
		text := want.Encode()
		for _, pasted := range []string{text, " " + text + "\r\n", text[:40] + "\n" + text[40:]} {
			if got, err := Parse(pasted); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %v, %v", pasted, got, err)
			}
		}
	}
}

func TestEveryBadCopyIsCaught(t *testing.T) {
	text := sample("a.example:7400").Encode()
	for i := len(prefix) + 1; i < len(text); i++ {
		for _, bad := range []string{text[:i], text[:i] + text[i+1:], text[:i] + string(text[i]^1) + text[i+1:]} {
			if _, err := Parse(bad); !errors.Is(err, errDamaged) {
				t.Fatalf("%q: %v", bad, err)
			}
		}
	}
	if _, err := Parse(strings.Replace(text, "agent", "admin", 1)); !errors.Is(err, errDamaged) {
		t.Errorf("another role: %v", err)
	}
}

func TestOtherTextIsNoToken(t *testing.T) {
	for _, text := range []string{"", "some-other-key", "holdco2_agent_AAAA"} {
		if _, err := Parse(text); !errors.Is(err, errNotToken) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestIDIsTheSecretsSHA256(t *testing.T) {
	if got := ID([]byte("abc")); got != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" {
		t.Error(got)
	}
}
