package detect

import (
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/office/internal/lists"
)

const (
	// minRandom is the fewest bytes that a string needs to count as random, and maxRare is how many bytes of a rare string are kept. A name
	// of minWords words or more, joined by "-" or "_", counts as a sentence, and so as rare.
	minRandom = 12
	minWords  = 6
	maxRare   = 256
)

var (
	uuid = lazyre.New(`[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}`)
	url  = lazyre.New(`https?://[^\s"'<>]+`)
	// keyPattern matches placeholders, the signatures of JSON web tokens, and well-known kinds of API key.
	keyPattern = lazyre.New(`(holdco-placeholder-[0-9a-f]{32})|\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.([\w-]{20,})|` +
		`\b(sk-(?:ant|or|proj)-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|AKIA[0-9A-Z]{16})`)
	// keyStarts lists how the matches of keyPattern start.
	keyStarts = []string{"holdco-placeholder-", "eyJ", "sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "AKIA"}
)

// findKeys returns the matches of keyPattern. Most texts have none, which a search for keyStarts shows much faster.
func findKeys(text string) [][]string {
	if !slices.ContainsFunc(keyStarts, func(start string) bool { return strings.Contains(text, start) }) {
		return nil
	}
	return keyPattern().FindAllStringSubmatch(text, -1)
}

// rare returns the strings in text that two writers are unlikely to both think of: strings that look random, and names that are
// whole sentences.
func rare(text string) (found []string) {
	for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return class(r) == other && !isSeparator(r) }) {
		if len(name) >= minRandom {
			found = append(found, rareIn(name)...)
		}
	}
	return lists.Map(found, func(s string) string { return s[:min(len(s), maxRare)] })
}

func rareIn(name string) []string {
	found, words := uuid().FindAllString(name, -1), 0
	if found != nil {
		return found
	}
	for part := range strings.FieldsFuncSeq(name, isSeparator) {
		if looksRandom(part) {
			found = append(found, part)
		} else if class(rune(part[0])) != digit {
			words++
		}
	}
	if words >= minWords {
		found = append(found, strings.Trim(name, "-_"))
	}
	return found
}

func isSeparator(r rune) bool { return r == '-' || r == '_' }

const (
	other = iota
	digit
	lower
	upper
)

func class(r rune) int {
	switch {
	case r >= '0' && r <= '9':
		return digit
	case r >= 'a' && r <= 'z':
		return lower
	case r >= 'A' && r <= 'Z':
		return upper
	}
	return other
}

// looksRandom reports whether part looks like hex, base32 or base64 and not like an identifier. Random text switches often between
// digits and letters, and between cases. An identifier changes case once a word, and keeps its digits together.
func looksRandom(part string) bool {
	if len(part) < minRandom {
		return false
	}
	numbers, cases := 0, 0
	for i := 1; i < len(part); i++ {
		switch a, b := class(rune(part[i-1])), class(rune(part[i])); {
		case a == b:
		case a == digit || b == digit:
			numbers++
		case b == upper:
			cases++
		}
	}
	return numbers >= 4 || len(part) >= 16 && (numbers+cases)*4 >= len(part)
}
