package office

// This file keeps a firm paused while the cluster lacks a secret that it needs.

// SecretsChanged reports a secret that the firm needs and the cluster lacks, or with no Missing that it has them all.
type SecretsChanged struct {
	// Missing gives the cause and the fix.
	Missing string
	// StayPaused leaves it to The Board, or to the firm's sweep, to end the pause.
	StayPaused bool
}

func (c SecretsChanged) apply(tx *txn) (Result, error) {
	waited := tx.waitsForSecret()
	tx.firm.MissingSecret = c.Missing
	switch {
	case tx.ended():
	case c.Missing != "" && waited:
		tx.firm.PauseReason = c.Missing
	case c.Missing != "":
		tx.pause(PausedByProvider, c.Missing)
	case waited && c.StayPaused:
		tx.firm.PausedBy, tx.firm.PauseReason = boardID, "its sweep is paused"
	case waited:
		tx.unpause()
		tx.addStep("pause", officeID, "The firm has its secrets again, and goes on")
	}
	return Result{}, nil
}

// waitsForSecret reports whether the firm is paused for that reason and no other.
func (tx *txn) waitsForSecret() bool {
	return tx.firm.MissingSecret != "" && tx.firm.PauseReason == tx.firm.MissingSecret
}

// MissingSecret returns what the latest SecretsChanged reported.
func MissingSecret(s State) string { return read(s).firm.GetMissingSecret() }
