package channel

import "context"

// Access is what commands may do with a path and all below it.
type Access int

// The kinds of Access, from the most to the least.
const (
	// Unchanged is whatever the sandbox would allow with no rule.
	Unchanged Access = iota
	ReadOnly
	Hidden
)

// PathAccess holds for a full path, and below it wherever no longer path has its own.
type PathAccess struct {
	Path   string
	Access Access
}

// Confinement is what a sandbox's commands see and may do, for all of its life.
type Confinement struct {
	Paths []PathAccess
	// Capabilities go to every command, by the kernel's numbers.
	Capabilities []uintptr
}

// Confiner is a Guest that takes a Confinement.
type Confiner interface{ Confine(Confinement) error }

// Confine must come before any command. Only a sandbox's first counts; a later one has the same result.
func (c *Client) Confine(ctx context.Context, how Confinement) error {
	_, err := c.call(ctx, request{Confine: &how}, Command{})
	return err
}
