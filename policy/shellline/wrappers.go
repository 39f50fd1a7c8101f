package shellline

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
)

var shells = []string{"sh", "bash", "dash", "ash", "ksh", "zsh", "su", "runuser"}

// wrappers are the programs that run a command given in their arguments.
var wrappers = []string{
	"builtin", "command", "exec", "time", "env", "sudo", "doas", "nice", "ionice", "nohup", "setsid", "stdbuf", "timeout",
	"xargs", "flock", "chroot", "busybox", "strace", "watch", "ssh", "npx",
}

// builtins are the shell's own commands, which start no program.
var builtins = []string{
	":", ".", "[", "alias", "break", "builtin", "cd", "command", "continue", "echo", "eval", "exec", "exit", "false", "getopts",
	"hash", "mapfile", "popd", "printf", "pushd", "pwd", "read", "return", "set", "shift", "shopt", "source", "test", "trap",
	"true", "type", "ulimit", "umask", "unalias", "unset", "wait",
}

// unwrap finds the command that a wrapper such as sudo runs. It tries each word as the start of that command, since every wrapper
// has its own options, and mistaking an option's value for the program would hide the real program.
func (r *reader) unwrap(words []string, input string) {
	wrapper, first := path.Base(words[0]), true
	for i := 1; i < len(words) && r.err == nil; i++ {
		word := words[i]
		_, notNumber := strconv.ParseFloat(strings.TrimRight(word, "smhd"), 64)
		switch {
		case wrapper == "command" && first && (word == "-v" || word == "-V"):
			return
		case strings.Contains(word, " ") && (wrapper == "ssh" || wrapper == "watch" || words[i-1] == "-S" && wrapper == "env" || words[i-1] == "-c" && wrapper == "flock"):
			r.read(strings.Join(words[i:], " "))
			return
		case word == "" || word[0] == '-' || notNumber == nil || strings.Contains(word, "="):
		case known(word):
			r.addCommand(words[i:], input)
			first = first && slices.Contains(wrappers, path.Base(word))
		case first && wrapper != "ssh":
			r.call(words[i:], input)
		}
	}
}

// shell reads the command line that a shell would run, from its -c option or its standard input.
func (r *reader) shell(args []string, input string) {
	var byOption, byInput bool
	for i, arg := range args {
		short := strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--")
		switch {
		case short || arg == "--command":
			byOption, byInput = byOption || strings.Contains(arg, "c"), byInput || short && strings.Contains(arg, "s")
		case strings.HasPrefix(arg, "--") || strings.HasPrefix(arg, "+") || i > 0 && takesValue(args[i-1]):
		case byOption:
			for n, value := range args[i+1:] {
				r.addValues(strconv.Itoa(n), value)
			}
			r.read(arg)
			return
		case arg == Unknown:
			input = Unknown
		case !byInput && arg != "/dev/stdin" && !slices.Contains(args[i:], "-c"):
			return // The shell runs a script file.
		}
	}
	if input == Unknown {
		r.fail(errors.New("it feeds a shell with text that is known only when it runs; save that text to a file, and read it first"))
	} else if input != "" {
		r.read(input)
	}
}

// takesValue reports whether a shell option is followed by a value, like -eo pipefail.
func takesValue(option string) bool {
	return len(option) > 1 && strings.ContainsAny(option[:1], "-+") && option[1] != '-' && strings.ContainsAny(option[len(option)-1:], "oO")
}
