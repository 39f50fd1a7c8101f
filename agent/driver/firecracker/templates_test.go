package firecracker

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"holdco/agent/driver/microvm"
	"holdco/api"
)

func TestTemplateIsSharedOnlyByLikeVMs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "kernel")
	check(t, os.WriteFile(file, nil, 0o644))
	key := func(p *api.Profile) string {
		m, err := microvm.NewMachine(p, nil)
		check(t, err)
		key, err := templateKey(m, file)
		check(t, err)
		return key
	}
	plain := key(nil)
	if key(&api.Profile{Name: "other", Permit: []string{"operator-shell"}}) != plain {
		t.Error("two VMs that are alike have different templates")
	}
	for _, p := range []*api.Profile{{Memory: 1 << 30}, {Disk: 1 << 30}, {Pids: 9}, {Permit: []string{"root"}}, {Permit: []string{"workspace-exec"}}} {
		if key(p) == plain {
			t.Errorf("%v has the template of a plain VM", p)
		}
	}
	if check(t, os.WriteFile(file, []byte("new"), 0o644)); key(nil) == plain {
		t.Error("a new kernel has the old one's template")
	}
}

func TestEvictKeepsTheLastUsed(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{"a": time.Hour, "b": time.Second, "c": time.Minute} {
		check(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		check(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-age)))
	}
	check(t, evict(dir, 2))
	if left, _ := os.ReadDir(dir); len(left) != 2 || left[0].Name() != "b" {
		t.Errorf("left are %v", left)
	}
}
