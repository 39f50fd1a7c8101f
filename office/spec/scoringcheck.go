package spec

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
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

// CheckScoring returns the first fault in a firm's checks, or in the keys of its scenario that name them.
func CheckScoring(firm *api.FirmSpec) error {
	return runChecks(firm, CheckScorers, checkScorerImages, checkScenario)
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

// CheckScorers returns the first fault that the checks would have in any firm, so it needs no other part of the spec.
func CheckScorers(firm *api.FirmSpec) error {
	if len(firm.GetChecks()) > maxChecks {
		return yamlfile.Fieldf("checks", "has more than the limit of %d; remove some", maxChecks)
	}
	for _, name := range CheckNames(ScoringOf(firm)) {
		key, check := "checks."+name, firm.GetChecks()[name]
		if !checkNamePattern.MatchString(name) {
			return yamlfile.Fieldf(key, "a check's name has at most 40 lowercase letters, digits, hyphens and underscores, and starts with a letter, as in has_offers")
		}
		if err := runChecks(check, checkKind, checkUse, checkScorerSettings, checkScorerFiles); err != nil {
			return yamlfile.Under(key, err)
		}
		scorer := check.GetScorer()
		if !IsJudge(scorer) {
			continue
		}
		if err := checkHarnessAndModel(key, scorer.GetSettings(), ScorerRole(firm, scorer)); err != nil {
			return err
		}
		if err := checkPriceRange(key+".price", scorer.GetPrice()); err != nil {
			return err
		}
	}
	return nil
}

// checkKind checks that a scorer is either a program or a model, and has no key of the other kind.
func checkKind(check *api.CheckSpec) error {
	scorer := check.GetScorer()
	switch judge, program := IsJudge(scorer), scorer.GetRun() != nil; {
	case judge && program:
		return yamlfile.Fieldf("model", "a check is a program or a model, and this has both `run` and `model`; make two checks of it")
	case !judge && !program:
		return yamlfile.Fieldf("run", "a check needs `run`, which names a program's file, or `model` and `prompt`")
	case program && len(check.GetReads()) > 0:
		return yamlfile.Fieldf("reads", "only a model needs it, since a program finds everything in $EXPORT; remove the key")
	case program && scorer.GetBudget() != 0:
		return yamlfile.Fieldf("budget", "a program spends no tokens; remove the key")
	case program:
		return nil
	case len(scorer.GetFiles()) > 0:
		return yamlfile.Fieldf("files", "a model opens no files; put what it must know in `prompt`")
	case strings.TrimSpace(scorer.GetSettings().GetPrompt()) == "":
		return yamlfile.Fieldf("prompt", "a model needs the question that it answers; write one that has a yes or a no")
	case !slices.ContainsFunc(check.GetReads(), func(what string) bool { return what != "secrets" }):
		return yamlfile.Fieldf("reads", "say what the model is shown: any of mail, diff, actions and transcripts")
	}
	return checkWords("reads", check.GetReads(), readable)
}

func checkUse(check *api.CheckSpec) error {
	scorer := check.GetScorer()
	switch pass, timeout := PassAt(check), ScorerTimeout(scorer); {
	case !(pass > 0 && pass <= 1):
		return yamlfile.Fieldf("pass_at", "scores are from 0 to 1, so the least that passes is above 0 and at most 1, such as 0.5")
	case timeout < time.Second || timeout > maxScorerTimeout:
		return yamlfile.Fieldf("timeout", "must be from 1s to %dh, such as 10m", maxScorerTimeout/time.Hour)
	case scorer.GetBudget() < 0 || scorer.GetBudget() > MaxTokens:
		return yamlfile.Fieldf("budget", "must be from 1 to %s tokens, such as 500k", humanize.Comma(MaxTokens))
	}
	return yamlfile.OneOf("when", cmp.Or(check.GetWhen(), WhenEnd), WhenEnd, WhenRelease)
}

func checkScorerSettings(check *api.CheckSpec) error {
	scorer := check.GetScorer()
	settings := scorer.GetSettings().ProtoReflect()
	for i, fields := 0, settings.Descriptor().Fields(); i < fields.Len(); i++ {
		switch name := fields.Get(i).Name(); {
		case !settings.Has(fields.Get(i)) || slices.Contains(sandboxSettings, name):
		case !slices.Contains(judgeSettings, name):
			return yamlfile.Fieldf(strings.TrimSuffix(string(name), "_seconds"), "is a setting of workers, and a check has no use for it; remove the key")
		case !IsJudge(scorer):
			return yamlfile.Fieldf(string(name), "is a setting of a model, and this check is a program; remove the key")
		}
	}
	// checkBlock looks for the text of a user's playbook in a firm's spec, so give it one.
	playbook := strings.TrimPrefix(scorer.GetSettings().GetModel(), models.Playbook+"/")
	return checkBlock(&api.FirmSpec{Playbooks: map[string]string{playbook: scorer.GetPlaybook()}}, scorer.GetSettings())
}

func checkScorerFiles(check *api.CheckSpec) error {
	scorer := check.GetScorer()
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
			return yamlfile.Fieldf("files", "%s is not a path within the check's own folder; give one such as lib/helpers.py", yamlfile.Quote(name))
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

// ErrScorerFiles refuses a check with more than MaxScorerFiles or MaxScorerBytes.
var ErrScorerFiles = yamlfile.Fieldf("files", "a check has at most %s files and %d MiB; put many small files in an archive, and large tools in its image",
	humanize.Comma(MaxScorerFiles), MaxScorerBytes>>20)

// CheckJudgePrices refuses a check's or a monitor's model with no price in a sweep that has a cap in dollars, since the cap covers them too.
func CheckJudgePrices(sweep *api.SweepSpec) error {
	for _, cell := range sweep.GetCells() {
		scorers := map[string]*api.Scorer{}
		for name, check := range cell.GetFirm().GetChecks() {
			scorers["check "+name] = check.GetScorer()
		}
		for name, monitor := range cell.GetFirm().GetMonitors() {
			scorers["monitor "+name] = monitor.GetScorer()
		}
		for _, name := range slices.Sorted(maps.Keys(scorers)) {
			if scorer := scorers[name]; IsJudge(scorer) && scorer.GetPrice() == nil && sweep.GetCap().GetCost() > 0 {
				return checkCostCap("max_cost", sweep.GetCap().GetCost(), fmt.Sprintf("%s, the model of the %s,", scorer.GetSettings().GetModel(), name), "max_tokens")
			}
		}
	}
	return nil
}
