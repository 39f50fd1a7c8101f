package office

// This file keeps a firm paused while the cluster lacks a secret that it needs.

// SecretsChanged reports a secret that the firm needs and the cluster lacks, or with no Missing that it has them all.
type SecretsChanged struct {
	// Missing gives the cause and the fix.
	Missing string
	// StayPaused leaves it to The Board, or to the firm's sweep, to end the pause.
	StayPaused bool
}

func (c SecretsChanged) apply(b *books) (Result, error) {
	waited := b.waitsForSecret()
	b.firm.MissingSecret = c.Missing
	switch {
	case b.ended():
	case c.Missing != "" && waited:
		b.firm.PauseReason = c.Missing
	case c.Missing != "":
		b.pause(PausedByProvider, c.Missing)
	case waited && c.StayPaused:
		b.firm.PausedBy, b.firm.PauseReason = boardID, "its sweep is paused"
	case waited:
		b.unpause()
		b.addStep("pause", officeID, "The firm has its secrets again, and goes on")
	}
	return Result{}, nil
}

// waitsForSecret reports whether the firm is paused for that reason and no other.
func (b *books) waitsForSecret() bool {
	return b.firm.MissingSecret != "" && b.firm.PauseReason == b.firm.MissingSecret
}

// MissingSecret returns what the latest SecretsChanged reported.
func MissingSecret(s State) string { return read(s).firm.GetMissingSecret() }
