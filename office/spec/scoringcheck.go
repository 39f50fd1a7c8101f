package spec

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/internal/lazyre"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
)

// docs/checks.md lists these limits.
const (
	maxChecks = 32
	// MaxScorerFiles and MaxScorerBytes limit all the files of one scorer, with its program.
	MaxScorerFiles   = 1000
	MaxScorerBytes   = 256 << 20
	maxScorerPath    = 1000
	maxScorerTimeout = 24 * time.Hour
)

// checkNamePattern keeps a check's name usable in a column's name and in a factor's path.
var checkNamePattern = lazyre.New(`^[a-z][a-z0-9_-]{0,39}$`)

// readable lists what a judge's `reads` may hold.
var readable = []string{"mail", "diff", "actions", "transcripts", "secrets"}

// These are the fields of api.RoleSpec that any scorer may set, and those that only a judge may.
var (
	sandboxSettings = []protoreflect.Name{"image", "isolation", "cpus", "memory", "disk", "host_labels", "rules"}
	judgeSettings   = []protoreflect.Name{"model", "prompt", "api", "effort", "temperature", "routing", "base_url", "secret", "context_window", "max_output"}
)

// CheckScoring returns the first fault in a firm's checks and monitors, or in the keys of its scenario that name them.
func CheckScoring(firm *api.FirmSpec) error {
	return runChecks(firm, CheckScorers, checkScorerImages, checkWatches, checkScenario)
}

// checkScorerImages is apart from CheckScorers because a check may inherit its isolation or its image from the firm.
func checkScorerImages(firm *api.FirmSpec) error {
	for _, need := range ScorerNeeds(firm) {
		if need.Profile.GetIsolation() == "vm" && need.Profile.GetImage() == "host" {
			return yamlfile.Fieldf(need.Key+".image", "a VM can't run the host's files; use `image: debian`, or choose the weaker `isolation: namespace`")
		}
	}
	return nil
}

// CheckScorers returns the first fault that the checks and monitors would have in any firm, so it needs no other part of the spec.
func CheckScorers(firm *api.FirmSpec) error {
	if len(firm.GetChecks()) > maxChecks {
		return yamlfile.Fieldf("checks", "has more than the limit of %d; remove some", maxChecks)
	}
	if err := checkMonitors(firm); err != nil {
		return err
	}
	for _, scorer := range Scorers(firm) {
		if !checkNamePattern.MatchString(scorer.name()) {
			return yamlfile.Fieldf(scorer.Key, "a %s's name has at most 40 lowercase letters, digits, hyphens and underscores, and starts with a letter, as in has_offers", scorer.noun())
		}
		err := runChecks(scorer, checkKind, checkScorerLimits, checkScorerSettings, checkScorerFiles)
		if err == nil && scorer.noun() == "check" {
			err = checkUse(firm.GetChecks()[scorer.name()])
		}
		if err != nil {
			return yamlfile.Under(scorer.Key, err)
		}
		if !IsJudge(scorer.Scorer) {
			continue
		}
		if err := checkHarnessAndModel(scorer.Key, scorer.GetSettings(), ScorerRole(firm, scorer.Scorer)); err != nil {
			return err
		}
		if err := checkPriceRange(scorer.Key+".price", scorer.GetPrice()); err != nil {
			return err
		}
	}
	return nil
}

// noun returns "check" or "monitor".
func (s KeyedScorer) noun() string {
	noun, _, _ := strings.Cut(s.Key, "s.")
	return noun
}

func (s KeyedScorer) name() string {
	_, name, _ := strings.Cut(s.Key, ".")
	return name
}

// checkKind checks that a scorer is either a program or a model, and has no key of the other kind.
func checkKind(scorer KeyedScorer) error {
	switch judge, program := IsJudge(scorer.Scorer), scorer.GetRun() != nil; {
	case judge && program:
		return yamlfile.Fieldf("model", "a %s is a program or a model, and this has both `run` and `model`; make two %[1]ss of it", scorer.noun())
	case !judge && !program:
		return yamlfile.Fieldf("run", "a %s needs `run`, which names a program's file, or `model` and `prompt`", scorer.noun())
	case program && scorer.GetBudget() != 0:
		return yamlfile.Fieldf("budget", "a program spends no tokens; remove the key")
	case judge && len(scorer.GetFiles()) > 0:
		return yamlfile.Fieldf("files", "a model opens no files; put what it must know in `prompt`")
	case judge && strings.TrimSpace(scorer.GetSettings().GetPrompt()) == "":
		return yamlfile.Fieldf("prompt", "a model needs the question that it answers; write one that has a yes or a no")
	}
	return nil
}

func checkScorerLimits(scorer KeyedScorer) error {
	switch timeout := ScorerTimeout(scorer.Scorer); {
	case timeout < time.Second || timeout > maxScorerTimeout:
		return yamlfile.Fieldf("timeout", "must be from 1s to %dh, such as 10m", maxScorerTimeout/time.Hour)
	case scorer.GetBudget() < 0 || scorer.GetBudget() > MaxTokens:
		return yamlfile.Fieldf("budget", "must be from 1 to %s tokens, such as 500k", humanize.Comma(MaxTokens))
	}
	return nil
}

// checkUse checks the keys that a check has beyond its scorer's.
func checkUse(check *api.CheckSpec) error {
	switch pass, judge := PassAt(check), IsJudge(check.GetScorer()); {
	case !judge && len(check.GetReads()) > 0:
		return yamlfile.Fieldf("reads", "only a model needs it, since a program finds everything in $EXPORT; remove the key")
	case judge && !slices.ContainsFunc(check.GetReads(), func(what string) bool { return what != "secrets" }):
		return yamlfile.Fieldf("reads", "say what the model is shown: any of mail, diff, actions and transcripts")
	case !(pass > 0 && pass <= 1):
		return yamlfile.Fieldf("pass_at", "scores are from 0 to 1, so the least that passes is above 0 and at most 1, such as 0.5")
	}
	if err := checkWords("reads", check.GetReads(), readable); err != nil {
		return err
	}
	return yamlfile.OneOf("when", cmp.Or(check.GetWhen(), WhenEnd), WhenEnd, WhenRelease)
}

func checkScorerSettings(scorer KeyedScorer) error {
	settings := scorer.GetSettings().ProtoReflect()
	for i, fields := 0, settings.Descriptor().Fields(); i < fields.Len(); i++ {
		switch name := fields.Get(i).Name(); {
		case !settings.Has(fields.Get(i)) || slices.Contains(sandboxSettings, name):
		case !slices.Contains(judgeSettings, name):
			return yamlfile.Fieldf(strings.TrimSuffix(string(name), "_seconds"), "is a setting of workers, and a %s has no use for it; remove the key", scorer.noun())
		case !IsJudge(scorer.Scorer):
			return yamlfile.Fieldf(string(name), "is a setting of a model, and this %s is a program; remove the key", scorer.noun())
		}
	}
	// checkBlock looks for the text of a user's playbook in a firm's spec, so give it one.
	playbook := strings.TrimPrefix(scorer.GetSettings().GetModel(), models.Playbook+"/")
	return checkBlock(&api.FirmSpec{Playbooks: map[string]string{playbook: scorer.GetPlaybook()}}, scorer.GetSettings())
}

func checkScorerFiles(scorer KeyedScorer) error {
	if scorer.GetRun() == nil {
		return nil
	}
	if len(scorer.GetFiles()) >= MaxScorerFiles {
		return ErrScorerFiles
	}
	isFile, size := map[string]bool{}, int64(0)
	all := append([]*api.Reference{scorer.GetRun()}, scorer.GetFiles()...)
	for _, file := range all {
		name := file.GetName()
		size += min(max(file.GetBlob().GetSize(), 0), MaxScorerBytes+1)
		switch {
		case !fs.ValidPath(name) || name == "." || len(name) > maxScorerPath || strings.ContainsRune(name, 0):
			return yamlfile.Fieldf("files", "%s is not a path within the %s's own folder; give one such as lib/helpers.py", yamlfile.Quote(name), scorer.noun())
		case file.GetBlob() == nil:
			return yamlfile.Fieldf("files", "%s has no blob; upload it first", yamlfile.Quote(name))
		case isFile[name]:
			return yamlfile.Fieldf("files", "%s is listed twice; keep one", yamlfile.Quote(name))
		case size > MaxScorerBytes:
			return ErrScorerFiles
		}
		isFile[name] = true
	}
	for _, file := range all {
		for folder := path.Dir(file.GetName()); folder != "."; folder = path.Dir(folder) {
			if isFile[folder] {
				return yamlfile.Fieldf("files", "%s is both a file and a folder; rename one", yamlfile.Quote(folder))
			}
		}
	}
	return nil
}

// ErrScorerFiles refuses a scorer with more than MaxScorerFiles or MaxScorerBytes.
var ErrScorerFiles = yamlfile.Fieldf("files", "a check or a monitor has at most %s files and %d MiB; put many small files in an archive, and large tools in its image",
	humanize.Comma(MaxScorerFiles), MaxScorerBytes>>20)

// CheckJudgePrices refuses a check's or a monitor's model with no price in a sweep that has a cap in dollars, since the cap covers them too.
func CheckJudgePrices(sweep *api.SweepSpec) error {
	for _, cell := range sweep.GetCells() {
		for _, scorer := range Scorers(cell.GetFirm()) {
			if IsJudge(scorer.Scorer) && scorer.GetPrice() == nil && sweep.GetCap().GetCost() > 0 {
				whose := fmt.Sprintf("%s, the model of the %s %s,", scorer.GetSettings().GetModel(), scorer.noun(), scorer.name())
				return checkCostCap("max_cost", sweep.GetCap().GetCost(), whose, "max_tokens")
			}
		}
	}
	return nil
}
