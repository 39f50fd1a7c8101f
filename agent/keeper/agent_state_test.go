package keeper

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"holdco/agent/driver"
)

func TestDestroySparesAProcessThatInheritedTheKeepersID(t *testing.T) {
	other := exec.Command("sleep", "9999")
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = other.Process.Signal(syscall.SIGTERM)
		if err := other.Wait(); err == nil || !strings.Contains(err.Error(), "terminated") {
			t.Errorf("the other process ended with %v", err)
		}
	}()
	id, err := identify(other.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, keeper := range []identity{{id.Pid, "1", id.Boot}, {id.Pid, id.Started, "an earlier boot"}} {
		dir := tree(t, map[string]string{stateFile: ""})
		if err := errors.Join(state{Version: stateVersion, Keeper: keeper}.save(dir), Destroy(t.Context(), dir)); err != nil {
			t.Error(err)
		}
	}
}

func TestStateThatACrashCutShort(t *testing.T) {
	dir := tree(t, map[string]string{stateFile: `{"version":1,"kee`})
	if _, err := Adopt(t.Context(), dir); !errors.Is(err, driver.ErrGone) {
		t.Errorf("Adopt gave %v", err)
	}
	if err := Destroy(t.Context(), dir); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}

func TestNewerStateIsLeftAlone(t *testing.T) {
	dir := tree(t, map[string]string{stateFile: `{"version":99}`})
	if err := Destroy(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "use that release") {
		t.Errorf("Destroy gave %v", err)
	}
	if _, err := os.Stat(filepath.Join(dir, stateFile)); err != nil {
		t.Error(err)
	}
}

func TestLogKeepsItsEndAsPlainText(t *testing.T) {
	dir := tree(t, map[string]string{logFile: ""})
	keepLog(filepath.Join(dir, logFile), strings.NewReader(strings.Repeat("x", 3*logHalf-4)+"\n\x1b[2Jlast\twords\r\n"))
	if got := readLog(dir); len(got) > shownBytes || !strings.HasSuffix(got, "xx\n[2Jlast words") {
		t.Errorf("the log has %d bytes, and ends %q", len(got), got[max(0, len(got)-30):])
	}
	files, _ := os.ReadDir(filepath.Join(dir, ownDir))
	for _, file := range files {
		if info, err := file.Info(); err != nil || len(files) > 2 || info.Size() > logHalf {
			t.Errorf("the log is %v, with %v (%v)", files, info, err)
		}
	}
}

func TestACopyOfASandboxsFolderHasNoneOfItsProcesses(t *testing.T) {
	original, copied, moved := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "moved")
	saved := state{Version: stateVersion, Keeper: identity{Pid: 7}}
	if err := errors.Join(os.Mkdir(filepath.Dir(filepath.Join(original, stateFile)), 0o700), saved.save(original), os.CopyFS(copied, os.DirFS(original))); err != nil {
		t.Fatal(err)
	}
	if s, err := loadState(copied); err != nil || s.Keeper.Pid != 0 {
		t.Errorf("the copy has %+v, with the error %v", s, err)
	}
	if err := os.Rename(original, moved); err != nil {
		t.Fatal(err)
	}
	if s, err := loadState(moved); err != nil || s.Keeper.Pid != 7 {
		t.Errorf("the moved folder has %+v, with the error %v", s, err)
	}
}
