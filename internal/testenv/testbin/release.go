package testbin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// firstCommit is the first release.
const firstCommit = "8b7bed9"

var first = sync.OnceValues(buildFirst)

// FirstRelease returns the path of the first release's holdco, which has its holdco-guest beside it.
func FirstRelease(t testing.TB) string {
	t.Helper()
	return must(t, first)
}

// buildFirst builds from the repository's history, and keeps the programs, since that commit never changes.
func buildFirst() (string, error) {
	where, err := goTool("env", "GOCACHE", "GOMOD")
	if err != nil {
		return "", err
	}
	cache, module, _ := strings.Cut(strings.TrimSpace(where), "\n")
	dir := filepath.Join(filepath.Dir(cache), "holdco-testbin", firstCommit)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "bin", "holdco")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	source, err := os.MkdirTemp(dir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "source.tar")
	for _, line := range [][]string{{"git", "-C", filepath.Dir(module), "archive", "-o", archive, firstCommit}, {"tar", "-xf", archive, "-C", source}} {
		if out, err := exec.Command(line[0], line[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("can't get commit %s (%w: %s); in a shallow clone, run `git fetch --unshallow`", firstCommit, err, out)
		}
	}
	if _, err := goTool("build", "-C", source, "-buildvcs=false", "-ldflags=-s -w", "-o", "built/", "./cmd/holdco", "./cmd/holdco-guest"); err != nil {
		return "", err
	}
	return path, os.Rename(filepath.Join(source, "built"), filepath.Dir(path))
}
