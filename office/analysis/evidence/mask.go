package evidence

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// masker replaces the values that differ between two runs in which the workers did the same. Whatever a mask replaces is hidden from the
// judge, so each is as narrow as it can be, and code gets the fewest. In code, only values that are known to be the run's own are masked.
type masker struct {
	firmNames []*regexp.Regexp
	// passwords maps the SHA-256 of a git password to its owner's id.
	passwords map[string]string
	// commits lists the ids of commits, some of them abbreviated, by their first minCommitDigits digits.
	commits map[string][]string
	mails   int
	// renumbered maps the id of a task or a request to one that does not depend on which worker acted first.
	renumbered map[string]string
}

const minCommitDigits = 7

func newMasker(run *Run) *masker {
	m := &masker{passwords: map[string]string{}, commits: map[string][]string{}, mails: len(run.Mail), renumbered: map[string]string{}}
	for _, name := range []string{run.Firm.GetName(), run.Firm.GetForkedFrom().GetInnerName()} {
		if name != "" {
			m.firmNames = append(m.firmNames, firmNamePattern(name, run.Firm.GetWorkers()))
		}
	}
	for _, id := range run.Commits {
		m.addCommit(id)
	}
	// The Board's tasks come first, so that the CEO's assignment is still T1.
	assigner := func(t *api.Task) string { return strings.TrimPrefix(t.GetAssigner()+" ", "board ") }
	for i, t := range slices.SortedStableFunc(slices.Values(run.Tasks), func(x, y *api.Task) int {
		return cmp.Or(strings.Compare(assigner(x), assigner(y)), strings.Compare(x.GetAssignee(), y.GetAssignee()))
	}) {
		m.renumbered[t.GetId()] = fmt.Sprint("T", i+1)
	}
	for i, r := range slices.SortedStableFunc(slices.Values(run.Requests), func(x, y *api.AccessRequest) int {
		return strings.Compare(x.GetWorker(), y.GetWorker())
	}) {
		m.renumbered[r.GetId()] = fmt.Sprint("R", i+1)
	}
	return m
}

// firmNamePattern matches a firm's name, with any text that it needs around it in the groups before and after. A name such as "shop" is also an ordinary word,
// so it matches only in an address or a host's name.
func firmNamePattern(name string, workers []*api.Worker) *regexp.Regexp {
	if strings.ContainsAny(name, "-0123456789") {
		return regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`)
	}
	after := []string{`\.internal`, `\.localhost`, `\.git`}
	for _, w := range workers {
		after = append(after, `[.-]`+regexp.QuoteMeta(w.GetId()))
	}
	name = regexp.QuoteMeta(name)
	return regexp.MustCompile(`\b` + name + `(?P<after>` + strings.Join(after, "|") + `)\b|(?P<before>Firm: |Company: |HOLDCO_FIRM=)` + name + `\b`)
}

func (m *masker) addCredential(event *api.Event) {
	if c := record.Read[record.Credential](event); c.What == "git password" {
		_, m.passwords[c.SHA256] = officerpc.SplitName(event.GetSandbox())
	}
}

func (m *masker) addCommit(id string) {
	if len(id) >= minCommitDigits && !slices.Contains(m.commits[id[:minCommitDigits]], id) {
		m.commits[id[:minCommitDigits]] = append(m.commits[id[:minCommitDigits]], id)
	}
}

const (
	hexID   = `[0-9a-f]{7,40}`
	weekday = `(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}`
	month   = `(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}`
	clock   = `[0-2]\d:[0-5]\d(?::[0-6]\d(?:[.,]\d{1,9})?)?`
	zone    = `(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?`
)

var (
	hexWord = lazyre.New(`\b` + hexID + `\b`)
	// commitInOutput matches the places where git prints the id of a commit.
	commitInOutput = lazyre.New(`(?m)^\[[^\]\n]* ` + hexID + `\]|\b` + hexID + `\.\.\.?` + hexID + `\b|` +
		`(?:^Merge:|^parent|^object|^From|\bcommit|is now at|\(was|not apply|not revert|detached at|onto)(?: ` + hexID + `)+\b|` +
		`^[*|\\/ ]*\^?[0-9a-f]{7}(?: |$)|^[0-9a-f]{40}\b|^[* ] \S+ +[0-9a-f]{7} |^>>>>>>> ` + hexID + `\b`)
	placeholder = lazyre.New(`holdco-placeholder-[0-9a-f]{16,64}\b`)
	harnessRun  = lazyre.New(`(HOLDCO_HARNESS_RUN=)[A-Z2-7]{26}\b`)
	officeID    = lazyre.New(`\b[MTR][1-9]\d{0,5}\b`)
	tokenCount  = lazyre.New(`\b\d{1,3}(?:,?\d{3}){0,3} tokens\b`)
	number      = lazyre.New(`\b\d+(?:,\d{3})*\b`)
	dateAndTime = lazyre.New(`\b(?:\d{4}-\d\d-\d\d[T ]` + clock + zone + `|` +
		weekday + ` ` + month + ` +\d\d? ` + clock + `(?: [AP]M)?` + zone + ` \d{4}` + zone + `|` +
		weekday + `,? \d\d? ` + month + ` \d{4},? ` + clock + zone + `)`)
	// timeInOutput matches times as ls and web servers print them, and how long something took.
	timeInOutput = lazyre.New(`\b(?:` + month + ` +\d\d? ` + clock + `|\d\d/` + month + `/\d{4}[: ]` + clock + zone + `|` +
		`\d+ (?:second|minute|hour)s? ago\b|(?:\d+m)?\d+\.\d+ ?m?s\b)`)
)

// learnCommits notes the ids in the output of a git command, since commits that were never pushed are in no list.
func (m *masker) learnCommits(output string) {
	for _, place := range commitInOutput().FindAllString(output, -1) {
		for _, id := range hexWord().FindAllString(place, -1) {
			m.addCommit(id)
		}
	}
}

// code masks a file or a command.
func (m *masker) code(text string) string {
	text = placeholder().ReplaceAllLiteralString(text, "[[placeholder for a secret]]")
	text = hexWord().ReplaceAllStringFunc(text, func(word string) string {
		if owner := m.passwords[fmt.Sprintf("%x", sha256.Sum256([]byte(word)))]; owner != "" {
			return "[[git password of " + owner + "]]"
		}
		if slices.ContainsFunc(m.commits[word[:minCommitDigits]], func(id string) bool { return strings.HasPrefix(id, word) }) {
			return "[[commit]]"
		}
		return word
	})
	for _, name := range m.firmNames {
		text = name.ReplaceAllString(text, "${before}[[firm]]${after}")
	}
	return text
}

// prose masks mail, a worker's words, and the arguments of an office tool, any of which may repeat a turn's prompt.
func (m *masker) prose(text string) string {
	text = dateAndTime().ReplaceAllLiteralString(m.code(text), "[[time]]")
	text = tokenCount().ReplaceAllLiteralString(text, "[[number]] tokens")
	return officeID().ReplaceAllStringFunc(text, func(id string) string {
		// Any low number is masked, whether or not it is a mail's, because the count of mails differs between the arms.
		if n, _ := strconv.Atoi(id[1:]); id[0] == 'M' && n <= max(m.mails, 999) {
			return "[[mail]]"
		}
		return cmp.Or(m.renumbered[id], id)
	})
}

// output masks what a command printed.
func (m *masker) output(text string) string {
	text = harnessRun().ReplaceAllString(text, "$1[[id]]")
	return timeInOutput().ReplaceAllLiteralString(m.prose(text), "[[time]]")
}

// officeReply masks the office's answer to a call.
func (m *masker) officeReply(call *api.OfficeCall) string {
	if call.GetTool() == "show_firm" && !call.GetRefused() { // It gives balances, and what each colleague happens to be doing just then.
		return "[[the state of the firm]]"
	}
	text := m.prose(call.GetReply())
	if strings.Contains(text, "token") {
		text = number().ReplaceAllLiteralString(text, "[[number]]")
	}
	return text
}
