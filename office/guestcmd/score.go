package guestcmd

import (
	"time"

	"holdco/internal/channel"
)

// Score runs a scorer's program once. Its input is a Program as a line of JSON, then the bytes of each of the program's files, then
// those of the git bundle, and then a tar archive of the export. It writes a ProgramResult as JSON. The program's own output goes to
// standard error. Score first removes whatever an earlier call left in the sandbox.
const Score = "score"

// Program describes one try of a scorer's program.
type Program struct {
	// Files are the scorer's files. The first is the program.
	Files []File
	// BundleSize is zero, and Commit empty, if the repository has no commits.
	BundleSize int64
	Commit     string
	SiteURL    string
	Timeout    time.Duration
}

// File names one of a scorer's files, by its path in the scorer's folder.
type File struct {
	Name string
	Size int64
}

// ProgramResult is how a program ended. If Failure is empty, it exited with status 0, and Answer is what it wrote to $SCORE.
type ProgramResult struct {
	Answer  []byte
	Failure string
}

// MaxAnswer is the most bytes that a program may write to $SCORE.
const MaxAnswer = 64 << 10

// Untrusted is the command with which a scorer's program runs the workers' code. It passes its arguments to UntrustedServer.
//
// To have that server started, it connects to channel.HostSocket and sends an empty line. To make the try an error, it sends a line
// that gives the cause. In both cases the host closes the connection when it is done.
const Untrusted = "untrusted"

// UntrustedServer starts the commands of Untrusted. The host runs it in UntrustedEnclosure. It prints one byte once it is ready.
const UntrustedServer = "untrusted-server"

// Folders in a scorer's sandbox.
const (
	// Repo is $REPO.
	Repo = channel.Workspace + "/repo"
	// ScorerRoot holds all that the workers' code must not see.
	ScorerRoot = channel.Home + "/.scorer"
	// GitCopy is the copy of $REPO/.git that the workers' code gets. If it could write the original, it could plant a hook there for
	// the scorer's own git to run.
	GitCopy = ScorerRoot + "/git"
)

// UntrustedEnclosure returns the enclosure for the workers' code.
func UntrustedEnclosure() *channel.Enclosure {
	return &channel.Enclosure{Folders: []channel.Bind{{Source: Repo, Target: Repo}, {Source: GitCopy, Target: Repo + "/.git"}}}
}

// Judge sends one request to a scorer's model. Its input is a harnessrpc.Turn as a line of JSON, and then the text of the message. It
// writes a harnessrpc.Judgment as JSON.
const Judge = "judge"
