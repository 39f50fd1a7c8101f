// Package hook checks the shell commands of Claude Code against a profile's exec rules, for `holdco policy hook`.
// It runs on a user's machine, outside any sandbox.
package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"holdco/internal/pattern"
	"holdco/policy"
	"holdco/policy/profilefile"
	"holdco/policy/shellline"
)

const maxInput = 16 << 20

// Check reads the JSON with which Claude Code announces a tool call to a PreToolUse hook, and returns an error if the call must be
// stopped. The error never quotes the shell command's arguments, which may hold a secret from an expanded variable.
func Check(input io.Reader, profileFile string) error {
	profile, err := profilefile.Load(profileFile)
	if err != nil {
		return err
	}
	rules, err := policy.Compile([]policy.Layer{{Name: "profile", Rules: profile.GetRules()}}, policy.Options{})
	if err != nil {
		return err
	}
	var call struct {
		Tool  string         `json:"tool_name"`
		Input map[string]any `json:"tool_input"`
	}
	if err := json.NewDecoder(io.LimitReader(input, maxInput)).Decode(&call); err != nil || call.Tool == "" {
		return fmt.Errorf("standard input is not a PreToolUse call: JSON of up to %d MiB, with tool_name and tool_input", maxInput>>20)
	}
	line, ok := call.Input["command"].(string)
	if !ok && call.Tool == "Bash" {
		return errors.New("the call of Bash has no command")
	}
	commands, err := shellline.Commands(line, os.Getenv)
	if err != nil {
		return fmt.Errorf("the command is stopped, since %w", err)
	}
	names := map[string][]string{}
	var work pattern.Work
	for _, c := range commands {
		if names[c.Program] == nil {
			names[c.Program] = programNames(c.Program)
		}
		for _, name := range names[c.Program] {
			for _, args := range [][]string{c.Args, shortenHome(c.Args)} {
				if d := rules.ExecWithin(&work, name, args, time.Now()); d.Action != policy.Allow {
					return fmt.Errorf("%.200q is denied by policy: %s (rule: %s)", filepath.Base(name), d.Reason, d.Rule)
				}
			}
		}
	}
	return nil
}

// programNames returns the path at which a program is found, and also its real path if that goes through a symbolic link.
func programNames(program string) []string {
	found, _ := exec.LookPath(program) // A missing program is still checked, since the shell line may install it first.
	found = cmp.Or(found, program)
	if full, err := filepath.Abs(found); err == nil && strings.Contains(found, "/") {
		found = full
	}
	if file, err := filepath.EvalSymlinks(found); err == nil && filepath.IsAbs(found) && file != found {
		return []string{found, file}
	}
	return []string{found}
}

// shortenHome writes the home folder as "~" in each argument, so that one rule matches every user's home.
func shortenHome(args []string) []string {
	home, short := strings.TrimRight(os.Getenv("HOME"), "/"), make([]string, len(args))
	for i, arg := range args {
		short[i] = arg
		if home != "" && strings.HasPrefix(arg+"/", home+"/") {
			short[i] = "~" + arg[len(home):]
		}
	}
	return short
}
