package policy

import (
	_ "embed"
	"strings"

	"holdco/internal/yamlfile"
)

// Guard is the name of the built-in profile that blocks destructive commands. It may be used wherever a profile's path may.
const Guard = builtinPrefix + "guard"

const builtinPrefix = "builtin:"

// GuardText is the YAML of the Guard profile.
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
