package specfile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/playbook"
	"holdco/office/spec"
)

// scorerKeys are the keys that checks and monitors share.
type scorerKeys struct {
	yamlfile.Switch
	roleFile `yaml:",inline"`
	Run      string             `yaml:"run"`
	Files    []string           `yaml:"files"`
	Timeout  *yamlfile.Duration `yaml:"timeout"`
	Budget   yamlfile.Count     `yaml:"budget"`
}

// checkKeys is one entry under a firm file's `checks`.
type checkKeys struct {
	scorerKeys `yaml:",inline"`
	When       string   `yaml:"when"`
	Goal       bool     `yaml:"goal"`
	PassAt     *float64 `yaml:"pass_at"`
	Reads      []string `yaml:"reads"`
}

// readChecks puts the checks, and the files that they name, in the spec.
func (f *Firm) readChecks(in map[string]*checkKeys) error {
	f.Spec.Checks = map[string]*api.CheckSpec{}
	for _, name := range slices.Sorted(maps.Keys(in)) {
		if in[name] == nil || in[name].Off {
			continue // A sweep removes a check with `none`.
		}
		check, err := f.readCheck("checks."+name, in[name])
		if err != nil {
			return err
		}
		f.Spec.Checks[name] = check
	}
	return nil
}

func (f *Firm) readCheck(key string, in *checkKeys) (*api.CheckSpec, error) {
	scorer, err := f.readScorer(key, &in.scorerKeys)
	if err != nil {
		return nil, err
	}
	return &api.CheckSpec{Scorer: scorer, When: spec.Word(in.When), Goal: in.Goal, PassAt: in.PassAt, Reads: lists.Map(in.Reads, spec.Word)}, nil
}

func (f *Firm) readScorer(key string, in *scorerKeys) (*api.Scorer, error) {
	scorer := &api.Scorer{Settings: in.spec(), Budget: int64(in.Budget)}
	if in.Timeout != nil {
		scorer.Timeout = durationpb.New(time.Duration(*in.Timeout))
	}
	if f.source.Has(key+".budget") && in.Budget == 0 {
		return nil, yamlfile.Fieldf(key+".budget", "a model with no tokens could not answer; give some, or leave the key out")
	}
	rules, err := f.base.profiles.RulesOf(f.source, key+".extends", in.Extends)
	if err != nil {
		return nil, err
	}
	settings := scorer.Settings
	settings.Rules = append(settings.Rules, rules...)
	if settings.Prompt, err = f.readText(key+".prompt", settings.Prompt); err != nil {
		return nil, err
	}
	if name, ok := playbookOf(settings); ok && spec.IsPath(name) {
		if scorer.Playbook, err = f.readPlaybook(key+".model", name); err != nil {
			return nil, err
		}
	}
	return scorer, f.readProgram(key, in, scorer)
}

// readProgram gives a scorer its program and its files. Their names keep their places relative to each other, under the deepest
// folder that holds them all.
func (f *Firm) readProgram(key string, in *scorerKeys, scorer *api.Scorer) error {
	if strings.TrimSpace(in.Run) == "" {
		if len(in.Files) > 0 {
			return yamlfile.Fieldf(key+".files", "only a program has files; name the program in `run`")
		}
		return nil
	}
	run, err := filepath.Abs(f.source.PathAt(key+".run", strings.TrimSpace(in.Run)))
	if err == nil {
		err = checkProgram(run, in.Run)
	}
	if err != nil {
		return yamlfile.Fieldf(key+".run", "%v", err)
	}
	files := scorerFiles{paths: []string{run}}
	for i, path := range in.Files {
		itemKey := fmt.Sprintf("%s.files.%d", key, i)
		switch err := files.add(f.source.PathAt(key+".files", strings.TrimSpace(path))); {
		case errors.Is(err, spec.ErrScorerFiles):
			return yamlfile.Under(key, err)
		case err != nil:
			return yamlfile.Fieldf(itemKey, "%v", err)
		}
	}
	root := filepath.Dir(run)
	for _, path := range files.paths {
		for !isWithin(root, path) {
			root = filepath.Dir(root)
		}
	}
	for i, path := range files.paths {
		name, _ := filepath.Rel(root, path) // Rel can't fail, since path is within root.
		file := &api.Reference{Name: filepath.ToSlash(name), Blob: f.addUpload(path)}
		if i == 0 {
			scorer.Run = file
		} else {
			scorer.Files = append(scorer.Files, file)
		}
		f.scorerPaths = append(f.scorerPaths, scorerPath{key, path, i == 0})
	}
	return nil
}

// scorerPath is a local file of the scorer that key names. A file that isn't the program may be data that workers have too.
type scorerPath struct {
	key, path string
	isProgram bool
}

func isWithin(folder, path string) bool {
	rest, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(rest)
}

// checkProgram refuses a file that could not be started, so that a firm isn't run only to end with its check in error. written
// is the value of `run`.
func checkProgram(path, written string) error {
	if err := checkFile(path, spec.MaxScorerBytes); err != nil {
		if strings.ContainsAny(strings.TrimSpace(written), " \n") {
			return fmt.Errorf("%w; `run` names one file and is not a command, so put the command in a script", err)
		}
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start := make([]byte, 256) // Linux reads this much of a #! line.
	n, _ := file.Read(start)   // A file that can't be read has no #! line either.
	text := strings.TrimPrefix(string(start[:n]), "\uFEFF")
	if line, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(line, "#!") && strings.Contains(strings.TrimRight(line, "\r"), "\r") {
		return fmt.Errorf("%s has lines that end in CR alone; save it with LF line ends", yamlfile.Quote(path))
	}
	if !strings.HasPrefix(text, "#!") && !strings.HasPrefix(text, "\x7fELF") {
		return fmt.Errorf("%s does not start with a #! line; add one, such as #!/bin/sh, and save the file as UTF-8", yamlfile.Quote(path))
	}
	return nil
}

// scorerFiles collects the absolute paths of a scorer's files, within the limits.
type scorerFiles struct {
	paths []string
	size  int64
}

// add adds a file, or all the files in a folder.
func (s *scorerFiles) add(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return s.addFile(path)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", path, err)
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "__pycache__"): // These change by themselves, and so would the digest.
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		return s.addFile(filepath.Join(path, name))
	})
}

func (s *scorerFiles) addFile(path string) error {
	if slices.Contains(s.paths, path) {
		return nil
	}
	if err := checkFile(path, spec.MaxScorerBytes); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	s.paths, s.size = append(s.paths, path), s.size+info.Size()
	if len(s.paths) > spec.MaxScorerFiles || s.size > spec.MaxScorerBytes {
		return spec.ErrScorerFiles
	}
	return nil
}

// checkScorersHidden refuses a scorer's file that workers would be given, in the repository or on the drive.
func (f *Firm) checkScorersHidden() error {
	scorerBlobs := map[*api.Blob]bool{}
	for _, scorer := range spec.Scorers(f.Spec) {
		for _, file := range append([]*api.Reference{scorer.GetRun()}, scorer.GetFiles()...) {
			scorerBlobs[file.GetBlob()] = true
		}
	}
	given := map[string]Upload{}
	for _, upload := range f.Uploads {
		if len(f.scorerPaths) > 0 && !scorerBlobs[upload.Blob] {
			given[realPath(upload.Path)] = upload
		}
	}
	for _, file := range f.scorerPaths {
		path := realPath(file.path)
		if _, onDrive := given[path]; onDrive && file.isProgram {
			return yamlfile.Fieldf(file.key, "%s is also on the firm's drive, where workers could read it; keep it out of `drive` and `references`", yamlfile.Quote(file.path))
		}
		for folder := filepath.Dir(path); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			name, _ := filepath.Rel(folder, path) // Rel can't fail, since path is within folder.
			if repo := f.base.repos[given[folder].Path]; repo != nil && repo.Files[filepath.ToSlash(name)] {
				return yamlfile.Fieldf(file.key, "%s is in the firm's repository, where workers could read it; move it out, or give it a copy from outside", yamlfile.Quote(file.path))
			}
		}
	}
	return nil
}

// realPath returns an absolute path with no links in it, or as much of that as can be had.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// checkJudgePlaybooks checks each playbook that stands in for a judge.
func checkJudgePlaybooks(firmSpec *api.FirmSpec) error {
	for _, scorer := range spec.Scorers(firmSpec) {
		path, ok := playbookOf(scorer.GetSettings())
		if !ok {
			continue
		}
		if !spec.IsPath(path) {
			return yamlfile.Fieldf(scorer.Key+".model", "no shipped playbook can judge; write your own, and name it as playbook/./FILE")
		}
		if err := playbook.CheckJudge(path, []byte(scorer.GetPlaybook())); err != nil {
			return yamlfile.Fieldf(scorer.Key+".model", "%v", err)
		}
	}
	return nil
}

// CheckScoring checks all that decides how a firm is scored. A server calls it when a firm or a sweep is scored again.
func CheckScoring(firmSpec *api.FirmSpec) error {
	if err := spec.CheckScoring(firmSpec); err != nil {
		return err
	}
	return checkJudgePlaybooks(firmSpec)
}

// LoadChecks reads what a firm file says about scoring: its checks, its monitors, and its scenario's success and attempt. The file needs no
// other key, and any others are not used. Every failure is a *yamlfile.Error.
func LoadChecks(path string) (*Firm, error) {
	base, err := readFirmBase(path)
	if err != nil {
		return nil, err
	}
	var in firmFile
	source, err := base.document.Decode(&in)
	if err != nil {
		return nil, err
	}
	f := &Firm{Spec: &api.FirmSpec{Scenario: in.Scenario.spec()}, source: source, base: base}
	for _, step := range []func() error{
		func() error { return f.readChecks(in.Checks) },
		func() error { return f.readMonitors(in.Monitors) },
		func() error { return f.readPrices(in.Prices, nil) },
		func() error { return spec.CheckScorers(f.Spec) },
		func() error { return checkJudgePlaybooks(f.Spec) },
	} {
		if err := step(); err != nil {
			return nil, source.Locate(err)
		}
	}
	for name, m := range f.Spec.GetMonitors() {
		m.Watches = in.Monitors[name].Watches // Only the servers know whom these words name in the firm that is scored.
	}
	if spec.ScoringDigest(spec.ScoringOf(f.Spec)) == "" && len(f.Spec.GetMonitors()) == 0 {
		return nil, source.Locate(yamlfile.Fieldf("checks", "the file has no checks or monitors; add some, as in `checks: {works: {run: ./works.sh}}`"))
	}
	return f, nil
}
