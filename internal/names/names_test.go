package names

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	for _, name := range []string{"a", "7", "web-1", "a--b", strings.Repeat("a", 63)} {
		if err := Check("host", name); err != nil {
			t.Error(err)
		}
	}
	for name, suggestion := range map[string]string{
		"": "my-host", "..": "my-host", "日本": "my-host", "-a": "a", "a-": "a", "a\n": "a", "My Host": "my-host", "a/b": "a-b", "a.b": "a-b", "\x1b[2J": "2j",
		strings.Repeat("a", 5000): strings.Repeat("a", 63),
	} {
		err := Check("host", name)
		if err == nil || !strings.HasSuffix(err.Error(), `"`+suggestion+`"`) || strings.ContainsAny(err.Error(), "\n\x1b") || len(err.Error()) > 300 {
			t.Errorf("%.80q: %v", name, err)
		}
	}
}

func TestFromAlwaysGivesANameAndKeepsOne(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []string{"a", "Z", "0", "-", " ", ".", "é", "\xff", "İ"}
	for range 2000 {
		var text strings.Builder
		for range random.IntN(150) {
			text.WriteString(letters[random.IntN(len(letters))])
		}
		name := From(text.String(), "fallback")
		if err := Check("host", name); err != nil || From(name, "") != name {
			t.Fatalf("%q gives %q: %v", &text, name, err)
		}
	}
}
