package specfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/office/playbook"
)

func loadWithPlaybook(t *testing.T, text string) (*Firm, error) {
	dir := t.TempDir()
	const firm = "name: acme\ntask: Ship.\nbudget: 1M\ndefaults: {model: playbook/./own.yaml, isolation: namespace}\nroles: {writer: {prompt: Write.}}"
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "firm.yaml"), []byte(firm), 0o600), os.WriteFile(filepath.Join(dir, "own.yaml"), []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return LoadFirm(filepath.Join(dir, "firm.yaml"))
}

// Loading must refuse a playbook that names an unknown role, tool or argument. Otherwise the firm would just stall, with no error.
func TestAPlaybookNamesOnlyWhatItsFirmHas(t *testing.T) {
	const good = `rules:
- role: [CEO, writer, operative]
  mail: {}
  do:
  - call: show_firm
  - call: send_mail
    with:
      to: board
`
	f, err := loadWithPlaybook(t, good)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ old, new, place, fix string }{
		{"writer", "writter", "own.yaml:2:", `did you mean "writer"`},
		{"send_mail", "send_mial", "own.yaml:6:", `did you mean "send_mail"`},
		{"to:", "too:", "own.yaml:8:", `did you mean "to"`},
		{"send_mail", "show_firm", "own.yaml:8:", "takes no arguments"},
	} {
		bad := strings.Replace(good, c.old, c.new, 1)
		_, loaded := loadWithPlaybook(t, bad)
		f.Spec.Playbooks["./own.yaml"] = bad
		for _, err := range []error{loaded, Check(f.Spec)} {
			if err == nil || !strings.Contains(err.Error(), c.place) || !strings.Contains(err.Error(), c.fix) {
				t.Errorf("%s gives %v", c.new, err)
			}
		}
	}
	for _, name := range playbook.Names() {
		if _, err := loadWithPlaybook(t, "extends: "+name); err != nil {
			t.Error(err)
		}
	}
}
