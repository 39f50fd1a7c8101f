package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOverwriteLeavesExactlyTheNewContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, want := range []string{"first", "second, and longer", "short", ""} {
		err := overwrite(path, []byte(want))
		if got, _ := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("the file holds %q (%v), want %q", got, err, want)
		}
	}
}

func TestWhichFailuresTheWorkerCaused(t *testing.T) {
	w := Worker{Home: t.TempDir()}
	for failure, want := range map[error]bool{
		&fs.PathError{Op: "open", Path: "conversation.json", Err: syscall.EACCES}: true,
		fmt.Errorf("start claude: %w", syscall.EAGAIN):                            true,
		crash{fmt.Errorf("claude ended (%w: killed)", errSignalled)}:              true,
		crash{errors.New("claude ended (exit status 1)")}:                         false,
		errors.New("the model's API answered HTTP 401"):                           false,
	} {
		if w.causedByWorker(t.Context(), failure) != want {
			t.Errorf("%q is self-inflicted: %v", failure, !want)
		}
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if !w.causedByWorker(stopped, context.Canceled) {
		t.Error("a harness that was signalled to stop is not")
	}
}
