package office

import "holdco/office/internal/rows"

// PausedByProvider is Firm.paused_by after a failure of a provider that the operator has to mend.
const PausedByProvider = "provider"

func (b *books) paused() bool { return b.firm.GetPausedBy() != "" }

// Pause stops a firm's turns, its spending and its clock. Turns under way are repeated after Resume.
type Pause struct{}

func (Pause) apply(b *books) (Result, error) {
	if b.ended() {
		return Result{}, b.endedForBoard()
	}
	if b.waitsForSecret() { // Setting the secret is not to end this pause.
		b.unpause()
	}
	b.pause(boardID, "The Board paused it")
	return Result{}, nil
}

func (b *books) pause(by, reason string) {
	if b.paused() {
		return
	}
	b.firm.PausedBy, b.firm.PauseReason = by, reason
	// A sweep pauses all of its runs for the provider of one.
	b.firm.GrantsPausedAt = nil
	if by == PausedByProvider || b.runTerms() != nil {
		b.firm.GrantsPausedAt = b.timestamp()
	}
	for _, w := range b.workers() {
		if w.Turn.GetRunning() {
			w.Turn.Excused = true
		}
	}
	actor := officeID
	if by == boardID {
		actor = boardID
	}
	until := "`holdco firm resume " + b.spec.GetName() + "`"
	if b.waitsForSecret() {
		until = "it has its secrets"
	}
	b.addStep("pause", actor, "The firm is paused until %s: %s", until, reason)
}

// grantsPaused reports whether grants get the time of the present pause back, and so are kept after their end.
func (b *books) grantsPaused() bool { return b.paused() && b.firm.GrantsPausedAt != nil }

func (b *books) unpause() {
	if b.grantsPaused() {
		for _, w := range b.presentWorkers() {
			for _, g := range w.Grants {
				since := b.firm.GrantsPausedAt.AsTime()
				if granted := rowByID[*rows.Request](b, "R", g.Request).GetDecidedAt().AsTime(); granted.After(since) {
					since = granted
				}
				shift(&g.ExpiresAt, b.now.Sub(since))
			}
		}
	}
	b.firm.PausedBy, b.firm.PauseReason, b.firm.GrantsPausedAt = "", "", nil
}

// Resume ends a pause, unless a secret is missing, and gives each blocked worker another try.
type Resume struct{}

func (Resume) apply(b *books) (Result, error) {
	if b.ended() {
		return Result{}, b.endedForBoard()
	}
	if b.paused() && !b.waitsForSecret() {
		b.unpause()
		b.addStep("pause", boardID, "The Board resumes the firm")
	}
	if b.firm.MissingSecret != "" {
		b.pause(PausedByProvider, b.firm.MissingSecret)
	}
	for _, w := range b.presentWorkers() {
		if w.Blocked != "" {
			b.addStep("pause", boardID, "The Board lets %s try again", w.Name).on("", w.Id)
		}
		unblock(w)
	}
	return Result{}, nil
}

// PausedBy says who has paused a firm, if anyone.
func PausedBy(s State) string { return read(s).firm.GetPausedBy() }
