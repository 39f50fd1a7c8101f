package policy

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
)

// RuleFile is a rule as it is written in a YAML file.
type RuleFile struct {
	ID        string     `yaml:"id"`
	Action    string     `yaml:"action"`
	Reason    string     `yaml:"reason"`
	Net       string     `yaml:"net"`
	Methods   []string   `yaml:"methods"`
	Paths     []string   `yaml:"paths"`
	Except    []string   `yaml:"except"`
	Exec      string     `yaml:"exec"`
	Args      string     `yaml:"args"`
	FS        string     `yaml:"fs"`
	Access    string     `yaml:"access"`
	ExpiresAt *time.Time `yaml:"expires_at"`
}

// Rule converts f to an api.Rule, with blanks trimmed and keywords in their usual letter case. It does not check the rule.
func (f RuleFile) Rule() *api.Rule {
	r := &api.Rule{
		Id: f.ID, Action: strings.ToLower(f.Action), Reason: strings.TrimSpace(f.Reason),
		Net: strings.ToLower(strings.TrimSpace(f.Net)), Paths: f.Paths,
		Exec: f.Exec, Args: f.Args, Fs: f.FS, Access: strings.ToLower(f.Access),
	}
	for _, method := range f.Methods {
		r.Methods = append(r.Methods, strings.ToUpper(method))
	}
	for _, host := range f.Except {
		r.Except = append(r.Except, strings.ToLower(strings.TrimSpace(host)))
	}
	// An empty list ("[]") is a mistake, but in an api.Rule it would look like a missing list, which means "all". So it is stored as
	// one empty entry, which CheckRule refuses.
	if f.Methods != nil && len(f.Methods) == 0 {
		r.Methods = []string{""}
	}
	if f.Paths != nil && len(f.Paths) == 0 {
		r.Paths = []string{""}
	}
	if f.ExpiresAt != nil {
		r.ExpiresAt = timestamppb.New(*f.ExpiresAt)
	}
	return Tidy(r)
}
