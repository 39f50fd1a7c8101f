package office

import "holdco/office/internal/rows"

// PausedByProvider is Firm.paused_by after a provider's failure that only the operator can fix, such as a bad or missing key.
const PausedByProvider = "provider"

func (tx *txn) paused() bool { return tx.firm.GetPausedBy() != "" }

// Pause stops a firm's turns, its spending and its clock. Turns under way are repeated after Resume.
type Pause struct{}

func (Pause) apply(tx *txn) (Result, error) {
	if tx.ended() {
		return Result{}, tx.endedForBoard()
	}
	if tx.waitsForSecret() { // End the pause for the secret first, or else setting the secret would resume the firm.
		tx.unpause()
	}
	tx.pause(boardID, "The Board paused it")
	return Result{}, nil
}

func (tx *txn) pause(by, reason string) {
	if tx.paused() {
		return
	}
	tx.firm.PausedBy, tx.firm.PauseReason = by, reason
	// Grants don't run down during a pause that a provider caused. The same holds for any pause of a sweep's run, since a sweep pauses
	// all of its runs when the provider fails in one of them.
	tx.firm.GrantsPausedAt = nil
	if by == PausedByProvider || tx.runTerms() != nil {
		tx.firm.GrantsPausedAt = tx.timestamp()
	}
	for _, w := range tx.workers() {
		if w.Turn.GetRunning() {
			w.Turn.Excused = true
		}
	}
	actor := officeID
	if by == boardID {
		actor = boardID
	}
	until := "`holdco firm resume " + tx.spec.GetName() + "`"
	if tx.waitsForSecret() {
		until = "it has its secrets"
	}
	tx.addStep("pause", actor, "The firm is paused until %s: %s", until, reason)
}

// grantsPaused reports whether grants will be extended by the length of the present pause, and so must not expire during it.
func (tx *txn) grantsPaused() bool { return tx.paused() && tx.firm.GrantsPausedAt != nil }

func (tx *txn) unpause() {
	if tx.grantsPaused() {
		for _, w := range tx.presentWorkers() {
			for _, g := range w.Grants {
				since := tx.firm.GrantsPausedAt.AsTime()
				if granted := rowByID[*rows.Request](tx, "R", g.Request).GetDecidedAt().AsTime(); granted.After(since) {
					since = granted
				}
				shift(&g.ExpiresAt, tx.now.Sub(since))
			}
		}
	}
	tx.firm.PausedBy, tx.firm.PauseReason, tx.firm.GrantsPausedAt = "", "", nil
}

// Resume ends a pause, unless a secret is missing, and gives each blocked worker another try.
type Resume struct{}

func (Resume) apply(tx *txn) (Result, error) {
	if tx.ended() {
		return Result{}, tx.endedForBoard()
	}
	if tx.paused() && !tx.waitsForSecret() {
		tx.unpause()
		tx.addStep("pause", boardID, "The Board resumes the firm")
	}
	if tx.firm.MissingSecret != "" {
		tx.pause(PausedByProvider, tx.firm.MissingSecret)
	}
	for _, w := range tx.presentWorkers() {
		if w.Blocked != "" {
			tx.addStep("pause", boardID, "The Board lets %s try again", w.Name).on("", w.Id)
		}
		unblock(w)
	}
	return Result{}, nil
}

// PausedBy says who has paused a firm, if anyone.
func PausedBy(s State) string { return read(s).firm.GetPausedBy() }

// SecretsChanged reports that the cluster lacks a secret that the firm needs, which pauses the firm until the secret is set.
type SecretsChanged struct {
	// Missing gives the cause and the fix. It is empty once the cluster has all of the firm's secrets.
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

// waitsForSecret reports whether a missing secret is the only reason why the firm is paused.
func (tx *txn) waitsForSecret() bool {
	return tx.firm.MissingSecret != "" && tx.firm.PauseReason == tx.firm.MissingSecret
}

// MissingSecret returns what the latest SecretsChanged reported.
func MissingSecret(s State) string { return read(s).firm.GetMissingSecret() }
