package office

// AdmitFirm starts a queued firm and its clock, or with Obstacle says why it stays in the queue.
type AdmitFirm struct{ Obstacle string }

func (c AdmitFirm) apply(b *books) (Result, error) {
	obstacle := failureText(c.Obstacle)
	switch {
	case b.firm.State != firmQueued:
	case obstacle == "":
		if b.firm.Reason != "" {
			b.addStep("queue", officeID, "The fleet has room, and the firm starts")
		}
		b.firm.State, b.firm.Reason, b.firm.HaltedSeen, b.firm.HeldSince = firmStarting, "", nil, nil
		if b.ceo().Turns == 0 { // and not a firm that is brought back
			b.firm.StartedAt = b.timestamp()
		}
	case obstacle != b.firm.Reason:
		b.firm.Reason = obstacle
		b.addStep("queue", officeID, "The firm waits: %s", obstacle)
	}
	return Result{}, nil
}
