package channel

import (
	"context"
	"crypto/rand"
	"time"
)

// Waker is a Guest that can be told that time has passed without it.
type Waker interface {
	Wake(now time.Time, seed []byte) error
}

// Wake sets a VM's clock and reseeds its randomness, after a pause or a start from a snapshot.
func (c *Client) Wake(ctx context.Context) error {
	_, err := c.call(ctx, request{Seed: []byte(rand.Text() + rand.Text()), Now: time.Now()}, Command{})
	return err
}

func (s *Server) wake(req request) error {
	if guest, ok := s.Guest.(Waker); ok {
		return guest.Wake(req.Now, req.Seed)
	}
	return nil
}
