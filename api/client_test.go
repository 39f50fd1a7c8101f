package api

import (
	"slices"
	"testing"

	"holdco/internal/token"
)

func TestAnAddressMayLeaveOutItsPort(t *testing.T) {
	got, _, err := Config{Token: token.Token{Role: "admin"}.Encode(), Addr: "a.example, https://b.example:1/,::1,[::1],[::1]:2"}.resolve()
	if want := []string{"a.example:7400", "b.example:1", "[::1]:7400", "[::1]:7400", "[::1]:2"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, with the error %v", got, err)
	}
}
