package spec

import "time"

// These limits bind both a firm's spec and the firm while it runs. docs/office.md lists them.
const (
	MaxTokens = 1_000_000_000_000
	MaxHires  = 50
	// MaxFileSize is the most bytes in one file on the drive.
	MaxFileSize = 32 << 20
	// MaxFirmName, MaxTitle and MaxTaskText count characters.
	MaxFirmName = 32
	MaxTitle    = 160
	MaxTaskText = 32_000
)

const (
	// maxSpecSize lets the spec of a firm or a sweep fit in one gRPC message.
	maxSpecSize      = 15 << 20
	maxRoles         = 32
	maxReferences    = 100
	maxScenarioSteps = 20
	maxName          = 24
	maxPromptText    = 32_000
	maxTimeLimit     = 30 * 24 * time.Hour
)
