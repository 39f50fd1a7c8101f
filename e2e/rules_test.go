package e2e

import "testing"

func TestARuleIsRemovedOnlyFromTheLayerThatIsNamed(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	id := decode[struct{ Rule struct{ ID string } }](t, server.holdco("rule", "add", "deny", "--role", "analyst", "--net", "example.com", "--json").ok()).Rule.ID
	server.holdco("rule", "rm", id, "--global").refused(1, "that layer has no rule")
	server.holdco("rule", "rm", id, "--role", "another").refused(1, "that layer has no rule")
	contains(t, server.holdco("rule", "list", "--role", "analyst").ok(), id)
	server.holdco("rule", "rm", id, "--role", "analyst").ok()
	if left := server.holdco("rule", "list", "--json").ok(); left != "[]" {
		t.Errorf("these are left: %s", left)
	}
}
