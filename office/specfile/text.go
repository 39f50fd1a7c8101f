package specfile

import (
	"fmt"
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
)

// looksLikeFile matches one word that is surely the name of a file, and not a text.
var looksLikeFile = lazyre.New(`(?i)^(\S+\.(md|markdown|txt|text|rst)|(\.{1,2}[\\/]|~?/)\S+)$`)

// switchWords are what people write to switch a text on or off.
var switchWords = []string{"none", "false", "no", "off", "true", "yes", "on", "default"}

// readText returns the text that the value of a key stands for. A value of one line that starts with ./ or ../ is the path of a
// file, which may have any line ends and be UTF-8 or UTF-16. Any other value is the text itself. The text has no space at its ends.
func (f *Firm) readText(key, value string) (string, error) {
	value = strings.TrimSpace(value)
	isPath := (strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../")) && !strings.Contains(value, "\n")
	if !isPath && looksLikeFile().MatchString(value) {
		return "", yamlfile.Fieldf(key, "%s would be taken as the text itself; to read a file, give a path that starts with ./ or ../", yamlfile.Quote(value))
	}
	if slices.Contains(switchWords, strings.ToLower(value)) {
		return "", yamlfile.Fieldf(key, `%s would be taken as the text itself; write "" for no text, or leave the key out for the default`, yamlfile.Quote(value))
	}
	if !isPath {
		return value, nil
	}
	path := f.source.PathAt(key, value)
	data, err := readNamed(key, path, maxNamedSize)
	if err != nil {
		return "", err
	}
	text, err := yamlfile.Text(path, data)
	return strings.TrimSpace(text), err
}

// checkNoPathAsText refuses the name of a file as a task or a worker's prompt, which are never read from one. A firm with none of the
// keys that take paths may have been written for an earlier release, which accepted that, so it still loads.
func (f *Firm) checkNoPathAsText() error {
	if !slices.ContainsFunc([]string{"team", "repo", "drive", "handbook", "checks", "monitors", "scenario.objective", "scenario.preamble"}, f.source.Names) {
		return nil
	}
	return f.checkPromptsAreText()
}

func (f *Firm) checkPromptsAreText() error {
	texts := [][2]string{{"task", f.Spec.GetTask()}}
	for i, m := range f.Spec.GetTeam() {
		texts = append(texts, [2]string{fmt.Sprintf("team.%d.task", i), m.GetTask()})
	}
	for key, r := range spec.RoleBlocks(f.Spec) {
		texts = append(texts, [2]string{key + ".prompt", r.GetPrompt()})
	}
	for _, text := range texts {
		if key, value := text[0], text[1]; looksLikeFile().MatchString(value) {
			return yamlfile.Fieldf(key, "takes no path, so the worker would be told only %s; write the text here, after a `|` if it has several lines", yamlfile.Quote(value))
		}
	}
	return nil
}
