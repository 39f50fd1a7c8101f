package channel

import "context"

// Preparer is a Guest that can do, ahead of any Setup, the work that is alike in all sandboxes of its image.
type Preparer interface{ Prepare() error }

// Prepare is for a VM that is about to be saved. It gives it no identity, and runs no command.
func (c *Client) Prepare(ctx context.Context) error {
	_, err := c.call(ctx, request{Prepare: true}, Command{})
	return err
}
