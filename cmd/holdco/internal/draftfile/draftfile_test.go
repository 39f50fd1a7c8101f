package draftfile

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"holdco/internal/usageerror"
)

const recordingHeader = `{"version": 2, "width": 80, "height": 24}`

func TestADraftReplacesOnlyARegularFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(syscall.Mkfifo("pipe", 0o600), os.WriteFile("file", []byte(recordingHeader), 0o600), os.Symlink("file", "link")); err != nil {
		t.Fatal(err)
	}
	if _, err := Create("pipe", KeepUnlessRecording); !errors.As(err, new(usageerror.Error)) {
		t.Errorf("a pipe: %v", err)
	}
	draft, err := Create("link", KeepUnlessRecording)
	if err != nil {
		t.Fatal(err)
	}
	_, err = draft.WriteString("new")
	if err := errors.Join(err, draft.CloseAtomicallyReplace()); err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile("file"); string(text) != "new" {
		t.Errorf("the file behind the link holds %q", text)
	}
}
