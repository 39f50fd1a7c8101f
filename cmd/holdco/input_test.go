package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/console"
)

func TestCtrlCEndsAWaitForInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	silent, w := io.Pipe()
	defer w.Close()
	for _, line := range []string{"login", "secret set key --host example.com"} {
		var said strings.Builder
		if status := execute(ctx, strings.Fields(line), silent, &said, &said); status != console.ExitFailed || said.String() != "holdco: interrupted\n" {
			t.Errorf("%s: status %d and %q", line, status, &said)
		}
	}
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	cmd.SetIn(silent)
	if _, err := textArgument(cmd, "-"); !errors.Is(err, context.Canceled) {
		t.Errorf("a mail's text: %v", err)
	}
}
