//go:build !linux

package doctor

import (
	"context"

	"holdco/cmd/holdco/internal/install"
	"holdco/cmd/holdco/internal/remote"
)

// CheckHost fails, because sandboxes run only on Linux.
func (*Report) CheckHost(context.Context, remote.Target, string) error { return install.ErrNeedsLinux }
