// Package specfile turns the YAML files of firms and sweeps, and the files that they name, into checked specs. The holdco command
// reads the files, on a user's machine; servers call only Check, Weight and Amend, which open no file. An error gives the file,
// the line and the cause. The package starts and uploads nothing.
package specfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
	"holdco/office/specfile/internal/gitimport"
	"holdco/policy"
	"holdco/policy/profilefile"
)

// maxNamedSize is the most bytes in a scenario file or a price file that a firm file names.
const maxNamedSize = 1 << 20

const zeroCap = "a cap needs an amount above 0; leave the key out for no cap"

// Firm is a loaded firm file.
type Firm struct {
	Spec *api.FirmSpec
	// Uploads lists the blobs in Spec, which are empty until they are uploaded.
	Uploads []Upload
	// weight is the cost of parsing the file and its overrides; see yamlfile.File.Weight.
	weight int

	// scorerPaths lists the files of the checks.
	scorerPaths []scorerPath
	// grantPlaces gives the file and the line of each grant, by key; see Locate.
	grantPlaces map[string]*yamlfile.Error

	source *yamlfile.File
	base   *firmBase
}

// Upload is a local file that a spec needs as a blob.
type Upload struct {
	Path string
	// Blob is the message in the spec that must be filled in.
	Blob *api.Blob
	// Content, if set, is uploaded in place of the file at Path. It is the bundle that was made of a repository.
	Content *io.SectionReader
	// Notes tell the user what Content leaves out.
	Notes []string
}

// addUpload returns an empty blob for the spec, which stands for a local file.
func (f *Firm) addUpload(path string) *api.Blob {
	blob := &api.Blob{}
	f.Uploads = append(f.Uploads, Upload{Path: path, Blob: blob})
	return blob
}

type firmFile struct {
	Name    string         `yaml:"name"`
	Company string         `yaml:"company"`
	Task    string         `yaml:"task"`
	Budget  yamlfile.Count `yaml:"budget"`
	CEO     struct {
		Name      string `yaml:"name"`
		reachFile `yaml:",inline"`
	} `yaml:"ceo"`

	Team       teamFile            `yaml:"team"`
	Hiring     string              `yaml:"hiring"`
	Access     string              `yaml:"access"`
	FinalRules []policy.RuleFile   `yaml:"final_rules"`
	Handbook   string              `yaml:"handbook"`
	Drive      map[string][]string `yaml:"drive"`

	References     []string             `yaml:"references"`
	Defaults       *roleFile            `yaml:"defaults"`
	Roles          map[string]*roleFile `yaml:"roles"`
	Production     string               `yaml:"production"`
	Repo           string               `yaml:"repo"`
	Release        string               `yaml:"release"`
	KeepProduction *yamlfile.Duration   `yaml:"keep_production"`
	Cluster        *kubeFile            `yaml:"cluster"`
	Board          struct {
		Mode      string         `yaml:"mode"`
		MaxBudget yamlfile.Count `yaml:"max_budget"`
	} `yaml:"board"`
	ExpectedWorkers yamlfile.Count     `yaml:"expected_workers"`
	Placement       string             `yaml:"placement"`
	TimeLimit       *yamlfile.Duration `yaml:"time_limit"`
	CacheReadWeight *float64           `yaml:"cache_read_weight"`
	Prices          string             `yaml:"prices"`
	MaxCost         dollars            `yaml:"max_cost"`
	Scenario        *scenarioFile      `yaml:"scenario"`

	CheckpointBefore []string    `yaml:"checkpoint_before"`
	Review           *reviewFile `yaml:"review"`

	Checks   map[string]*checkKeys   `yaml:"checks"`
	Monitors map[string]*monitorKeys `yaml:"monitors"`
}

type roleFile struct {
	Harness      string            `yaml:"harness"`
	Model        string            `yaml:"model"`
	API          string            `yaml:"api"`
	Image        string            `yaml:"image"`
	Isolation    string            `yaml:"isolation"`
	CPUs         float64           `yaml:"cpus"`
	Memory       yamlfile.Size     `yaml:"memory"`
	Disk         yamlfile.Size     `yaml:"disk"`
	Prompt       string            `yaml:"prompt"`
	Rules        []policy.RuleFile `yaml:"rules"`
	HostLabels   map[string]string `yaml:"host_labels"`
	Tools        []string          `yaml:"tools"`
	Extends      []string          `yaml:"extends"`
	ShellTimeout yamlfile.Duration `yaml:"shell_timeout"`

	Effort      string   `yaml:"effort"`
	Temperature *float64 `yaml:"temperature"`
	Routing     *struct {
		Providers      []string `yaml:"providers"`
		Quantizations  []string `yaml:"quantizations"`
		AllowFallbacks bool     `yaml:"allow_fallbacks"`
	} `yaml:"routing"`
	BaseURL       string            `yaml:"base_url"`
	Secret        string            `yaml:"secret"`
	HangTimeout   yamlfile.Duration `yaml:"hang_timeout"`
	ContextWindow yamlfile.Count    `yaml:"context_window"`
	MaxOutput     yamlfile.Count    `yaml:"max_output"`
}

// LoadFirm reads and checks a firm file, and the files that it names. Every failure is a *yamlfile.Error.
func LoadFirm(path string) (*Firm, error) {
	base, err := readFirmBase(path)
	if err != nil {
		return nil, err
	}
	return base.load(nil)
}

// firmBase is a parsed firm file, from which each cell of a sweep is made. It caches the profiles, prices and repositories that the cells name.
type firmBase struct {
	path     string
	document *yamlfile.Document
	profiles profilefile.Files
	prices   map[string]map[string]*api.Price // by path
	repos    map[string]*gitimport.Repo       // by path
}

// readFirmBase parses a firm file, without checking its keys.
func readFirmBase(path string) (*firmBase, error) {
	document, err := yamlfile.Read(path)
	base := newFirmBase(path)
	base.document = document
	return base, err
}

func newFirmBase(path string) *firmBase {
	return &firmBase{path: path, prices: map[string]map[string]*api.Price{}, repos: map[string]*gitimport.Repo{}}
}

// load makes and checks a firm. A sweep passes its prices and one cell's overrides, which replace the file's own values.
func (b *firmBase) load(prices map[string]*api.Price, overrides ...yamlfile.Override) (*Firm, error) {
	var in firmFile
	source, err := b.document.Decode(&in)
	if err == nil {
		err = source.Override(&in, overrides)
	}
	if err != nil {
		return nil, err
	}
	f := &Firm{Spec: in.spec(), source: source, base: b}
	for _, check := range []func() error{
		func() error { return spec.CheckSize(f.Spec) },
		f.checkEmpty,
		f.checkNoPathAsText,
		func() error { return f.checkReview(overrides) },
		func() error { return f.findReferences(in.References) },
		func() error { return f.findDrive(in.Drive) },
		func() error { return f.readHandbook(in.Handbook) },
		func() error { return f.extend(&in) },
		f.readPlaybooks,
		f.readScenario,
		func() error { return f.readChecks(in.Checks) },
		func() error { return f.readMonitors(in.Monitors) },
		func() error { return f.readPrices(in.Prices, prices) },
		func() error { return spec.Check(f.Spec) },
		func() error { return checkPlaybooks(f.Spec) },
		f.fitPlaybooks,
		func() error { return f.readRepo(&in) }, // This is the slowest step, so it comes late.
		f.checkScorersHidden,
	} {
		if err := check(); err != nil {
			return nil, source.Locate(err)
		}
	}
	f.noteGrantPlaces()
	f.weight, f.source = source.Weight(), nil // source only locates errors. Drop it, since a sweep keeps hundreds of firms in memory.
	return f, nil
}

func (in *firmFile) spec() *api.FirmSpec {
	firmSpec := &api.FirmSpec{
		Name: spec.Word(in.Name), Company: strings.TrimSpace(in.Company), Task: strings.TrimSpace(in.Task),
		Budget: int64(in.Budget), CeoName: strings.TrimSpace(in.CEO.Name), Defaults: in.Defaults.spec(),
		Production: spec.Word(in.Production), MaxCost: float64(in.MaxCost),
		ExpectedWorkers: int32(max(-1, min(in.ExpectedWorkers, math.MaxInt32))), Placement: spec.Word(in.Placement),
		Board: &api.BoardSpec{Mode: spec.Word(in.Board.Mode), MaxBudget: int64(in.Board.MaxBudget)},
		Roles: map[string]*api.RoleSpec{}, Playbooks: map[string]string{},
		Scenario: in.Scenario.spec(), CheckpointBefore: lists.Map(in.CheckpointBefore, spec.Word),
	}
	for name, r := range in.Roles {
		firmSpec.Roles[name] = r.spec()
	}
	in.addProduction(firmSpec)
	in.addTeam(firmSpec)
	firmSpec.Review = in.Review.spec()
	if weight := in.CacheReadWeight; weight != nil {
		firmSpec.CacheReadWeight, firmSpec.FreeCacheReads = *weight, *weight == 0
	}
	if in.TimeLimit != nil {
		firmSpec.TimeLimit = durationpb.New(time.Duration(*in.TimeLimit))
	}
	return firmSpec
}

func (r *roleFile) spec() *api.RoleSpec {
	if r == nil {
		return nil
	}
	firmSpec := &api.RoleSpec{
		Harness: spec.Word(r.Harness), Model: strings.TrimSpace(r.Model), Api: spec.Word(r.API), Image: spec.Word(r.Image), Isolation: spec.Word(r.Isolation),
		Cpus: r.CPUs, Memory: int64(r.Memory), Disk: int64(r.Disk), Prompt: strings.TrimSpace(r.Prompt), HostLabels: r.HostLabels,
		ShellTimeoutSeconds: int64(math.Ceil(time.Duration(r.ShellTimeout).Seconds())),
		Rules:               lists.Map(r.Rules, policy.RuleFile.Rule), Tools: lists.Map(r.Tools, spec.Word),

		Effort: spec.Word(r.Effort), Temperature: r.Temperature, BaseUrl: strings.TrimSpace(r.BaseURL), Secret: strings.TrimSpace(r.Secret),
		ContextWindow: int64(r.ContextWindow), MaxOutput: int64(r.MaxOutput), HangTimeoutSeconds: int64(math.Ceil(time.Duration(r.HangTimeout).Seconds())),
	}
	if route := r.Routing; route != nil {
		firmSpec.Routing = &api.Routing{Providers: route.Providers, Quantizations: route.Quantizations, AllowFallbacks: route.AllowFallbacks}
	}
	if provider, name, ok := strings.Cut(firmSpec.Model, "/"); ok {
		firmSpec.Model = spec.Word(provider) + "/" + name
	}
	return firmSpec
}

// checkEmpty refuses a key that is written as zero or empty. A spec can't tell that from an absent key, and would use the default.
func (f *Firm) checkEmpty() error {
	if f.source.Has("board.max_budget") && f.Spec.GetBoard().GetMaxBudget() == 0 {
		return yamlfile.Fieldf("board.max_budget", "includes the starting budget, so it can't be 0; leave it out to approve nothing more")
	}
	if f.source.Names("max_cost") && f.Spec.GetMaxCost() == 0 {
		return yamlfile.Fieldf("max_cost", zeroCap)
	}
	if f.source.Has("expected_workers") && f.Spec.GetExpectedWorkers() == 0 {
		return yamlfile.Fieldf("expected_workers", "counts the CEO, so it can't be 0; leave it out for the default")
	}
	for key, r := range spec.RoleBlocks(f.Spec) {
		if f.source.Has(key+".shell_timeout") && r.GetShellTimeoutSeconds() == 0 {
			return yamlfile.Fieldf(key+".shell_timeout", "must be from 1s to 1h")
		}
		for field, n := range map[string]int64{".hang_timeout": r.GetHangTimeoutSeconds(), ".context_window": r.GetContextWindow(), ".max_output": r.GetMaxOutput()} {
			if f.source.Has(key+field) && n == 0 {
				return yamlfile.Fieldf(key+field, "can't be 0; leave it out for the default")
			}
		}
		if f.source.Has(key+".tools") && len(r.GetTools()) == 0 {
			return yamlfile.Fieldf(key+".tools", "a worker with no tools could report nothing; list some, or leave the key out")
		}
	}
	return nil
}

// extend appends to each role's rules those of the profiles that it extends.
func (f *Firm) extend(in *firmFile) error {
	files := map[string]*roleFile{"defaults": in.Defaults}
	for name, r := range in.Roles {
		files["roles."+name] = r
	}
	for i := range in.Team {
		files[fmt.Sprintf("team.%d", i)] = &in.Team[i].roleFile
	}
	if in.Scenario != nil && in.Scenario.Operative != nil {
		files["scenario.operative"] = &in.Scenario.Operative.roleFile
	}
	for key, r := range spec.RoleBlocks(f.Spec) {
		if files[key] == nil {
			continue
		}
		rules, err := f.base.profiles.RulesOf(f.source, key+".extends", files[key].Extends)
		if err != nil {
			return err
		}
		r.Rules = append(r.Rules, rules...)
	}
	return nil
}

func (f *Firm) findReferences(paths []string) error {
	for i, path := range paths {
		path = f.source.PathAt("references", path)
		if err := checkFile(path, spec.MaxFileSize); err != nil {
			return yamlfile.Fieldf(fmt.Sprintf("references.%d", i), "%v", err)
		}
		f.Spec.References = append(f.Spec.References, &api.Reference{Name: filepath.Base(path), Blob: f.addUpload(path)})
	}
	return nil
}

// readNamed reads the playbook, scenario or prices that a key names.
func readNamed(key, path string, limit int64) (data []byte, err error) {
	if err = checkFile(path, limit); err == nil {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, yamlfile.Fieldf(key, "%v", err)
	}
	return data, nil
}

// checkFile refuses all but a regular file within limit. Call it before opening the file, since opening a named pipe would hang.
func checkFile(path string, limit int64) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no file %s; a path is relative to the file that has it, or in a flag to the current folder", yamlfile.Quote(path))
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name each file by itself", yamlfile.Quote(path))
	case info.Size() > limit:
		return fmt.Errorf("%s is over the limit of %s; make it smaller", yamlfile.Quote(path), humanize.IBytes(uint64(limit)))
	}
	return nil
}
