package specfile

import (
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
)

// looksLikeFile matches one word that is surely the name of a file, and not a text.
var looksLikeFile = lazyre.New(`(?i)^(\S+\.(md|markdown|txt|text|rst)|(\.{1,2}\\|~?/)\S+)$`)

// readText returns the text that the value of a key stands for. A value of one line that starts with ./ or ../ is the path of a
// file, which may have any line ends and be UTF-8 or UTF-16. Any other value is the text itself. The text has no space at its ends.
func (f *Firm) readText(key, value string) (string, error) {
	value = strings.TrimSpace(value)
	isPath := (strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../")) && !strings.Contains(value, "\n")
	if !isPath && looksLikeFile().MatchString(value) {
		return "", yamlfile.Fieldf(key, "%s would be taken as the text itself; to read a file, give a path that starts with ./ or ../", yamlfile.Quote(value))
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
