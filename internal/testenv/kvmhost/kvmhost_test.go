package kvmhost

import "testing"

func TestRunPattern(t *testing.T) {
	for _, c := range []struct{ name, outer, want string }{
		{"TestA", "", "^TestA$"},
		{"TestA", "A|B", "^TestA$"},
		{"TestA", "A/files", "^TestA$/files"},
		{"TestA/1.5", "A/1/x", `^TestA$/^1\.5$/x`},
	} {
		if got := runPattern(c.name, c.outer); got != c.want {
			t.Errorf("runPattern(%q, %q) = %q, want %q", c.name, c.outer, got, c.want)
		}
	}
}
