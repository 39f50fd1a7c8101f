package kubenode

import (
	"strings"
	"testing"
)

func TestAProgramThatKeepsExitingWithZeroFailsTheNode(t *testing.T) {
	n := &node{failed: make(chan error, 1)}
	n.supervise("true") // The program true prints nothing, so the test writes no log file.
	if err := n.await(func() bool { return false }); !strings.Contains(err.Error(), "true keeps ending (exit status 0)") {
		t.Error(err)
	}
}
