package policy

import (
	_ "embed"
	"strings"

	"holdco/internal/yamlfile"
)

// Guard names the shipped profile against destructive commands, wherever a profile's file can be named.
const Guard = builtinPrefix + "guard"

const builtinPrefix = "builtin:"

// GuardText is the file of Guard.
//
//go:embed builtin/guard.yaml
var GuardText string

func isBuiltin(path string) bool { return strings.HasPrefix(path, builtinPrefix) }

func loadFile(path string, into *profileFile) (*yamlfile.File, error) {
	switch {
	case !isBuiltin(path):
		return yamlfile.Load(path, into)
	case path != Guard:
		return nil, &yamlfile.Error{File: path, Msg: "the only profile that is built in is " + Guard}
	}
	return yamlfile.Parse(path, []byte(GuardText), into)
}
