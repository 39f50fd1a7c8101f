package office

import "holdco/office/internal/rows"

// This file is what a firm does with a worker that keeps ending its own harness or sandbox. That worker is stopped,
// and the firm goes on. It is the worker's doing, so it never ends a firm as a provider's or the infrastructure's.

// stopForOwnDoing blocks a worker, whose turn is handed out again if it is resumed.
func (b *books) stopForOwnDoing(w *rows.Worker, why string) {
	if w.Turn != nil {
		w.Turn.Running, w.Turn.Failures = false, 0
	}
	w.BlockedByItself = w.BlockedByItself || w.Blocked == ""
	b.block(w, why)
}

// noteSelfInflicted reports whether a failure from inside the sandbox is the worker's doing, which it can't be before its
// model has ever replied. What the provider last said is then no cause, since the worker's shell can draw any error from it.
func noteSelfInflicted(w *rows.Worker, c EndTurn) bool {
	if !c.SelfInflicted || c.Failure == "" || w.AnsweredAt == nil {
		return false
	}
	w.Turn.AccountFault, w.Turn.ProviderStatus, w.Turn.ProviderFailure = "", 0, ""
	return true
}

// harnessEnded is turnFailed for a failure of the worker's own doing.
func (b *books) harnessEnded(w *rows.Worker, failure string) {
	w.Turn.Failures++
	if w.Turn.Failures < maxAttempts {
		b.retryTurn(w, w.Turn.Failures, failure)
		return
	}
	b.stopForOwnDoing(w, "its harness keeps being ended from inside its sandbox: "+failure)
}

// sandboxEnded deals with a sandbox that has died too often, the last time from inside and after its worker had used it.
// The worker gets a new one, in which nothing of its own runs until it is resumed.
func (b *books) sandboxEnded(w *rows.Worker, reason string) {
	w.Refit, w.UsedSandbox = true, false
	b.stopForOwnDoing(w, "its sandbox keeps ending once it is used: "+reason)
}
