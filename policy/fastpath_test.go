package policy

import (
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// spellings yields random strings made of the given pieces, from a fixed seed.
func spellings(pieces ...string) func(func(string) bool) {
	return func(yield func(string) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 20_000 {
			var text strings.Builder
			for range random.IntN(7) {
				text.WriteString(pieces[random.IntN(len(pieces))])
			}
			if !yield(text.String()) {
				return
			}
		}
	}
}

func TestAPlainPathIsWhatTheLongWayGives(t *testing.T) {
	plain := 0
	for path := range spellings("/", "/", "/", "a", "b.c", ".", "..", "%2f", "%41", "%", ";", `\`, "?", "#", "\n", "\x7f", " ", "é", "\xff", "*", "~") {
		if path = "/" + path; !isPlain(path) {
			continue
		}
		plain++
		if canonical, err := normalize(path); err != nil || canonical != path || readBothWays(path) != [2]string{path, path} {
			t.Fatalf("%q is not plain: %q, %v, read as %q", path, canonical, err, readBothWays(path))
		}
	}
	if plain < 1000 {
		t.Errorf("only %d paths were plain", plain)
	}
}

func TestNamesAreReadAsTheirPatternsSay(t *testing.T) {
	name, number := regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`), regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
	for text := range spellings(".", ".", "a", "f", "g", "0", "9", "0x", "x", "-", "_", "A", "/", "\n", "é", strings.Repeat("a", 31)) {
		if isName(text) != name.MatchString(text) || endsInNumber(text) != number.MatchString(text) {
			t.Fatalf("%q: a name %v, a number %v", text, isName(text), endsInNumber(text))
		}
	}
}

func TestTheIndexFindsEachNestedRange(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func() netip.Addr {
		high, low := byte(random.IntN(4)<<6), byte(random.IntN(32))
		if random.IntN(3) == 0 {
			return netip.AddrFrom16([16]byte{0: high, 15: low})
		}
		return netip.AddrFrom4([4]byte{0: high, 3: low})
	}
	for range 200 {
		rules := make([]*rule, random.IntN(60))
		for i := range rules {
			addr, low := address(), 1+random.IntN(3)
			bits := []int{random.IntN(3), addr.BitLen() - random.IntN(6)}[min(1, random.IntN(8))]
			rules[i] = &rule{order: i, host: hostPattern{prefix: netip.PrefixFrom(addr, bits).Masked()}, ports: []portRange{{low, low + random.IntN(2)}}}
		}
		x := newNetIndex(rules)
		for range 50 {
			to := Target{Addr: address(), Port: 1 + random.IntN(4)}
			want := slices.DeleteFunc(slices.Clone(rules), func(r *rule) bool {
				return !r.host.covers(to) || to.Port < r.ports[0].low || to.Port > r.ports[0].high
			})
			if got := x.find(to); !slices.Equal(got, want) {
				t.Fatalf("%v is in %d rules, but %d were found", to, len(want), len(got))
			}
		}
	}
}
