package spec

// ScorerPermits are the permits in the profile of a scorer's sandbox. The scorer's program is written into the sandbox, and so can't
// start without workspace-exec.
var ScorerPermits = []string{"workspace-exec"}
