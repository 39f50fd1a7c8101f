package keeper

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
)

const (
	// logHalf is the size of each of the log's two files.
	logHalf = 64 << 10
	// logPause is a wait after each full file, so that a flood of output costs the host little and slows only the program.
	logPause = 50 * time.Millisecond
	// shownBytes is how much of the end of a log goes into an error.
	shownBytes = 4 << 10
)

// keepLog runs in the keeper, and writes the program's output to a rotating log. It keeps reading if the disk is full, so
// that the program can still run.
func keepLog(path string, from io.Reader) {
	for {
		f, _ := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) // If this fails, so do the nil file's methods.
		n, _ := io.CopyN(bestEffort{f}, from, logHalf)
		f.Close()
		if n < logHalf {
			return
		}
		_ = os.Rename(path, path+".old")
		time.Sleep(logPause)
	}
}

type bestEffort struct{ file *os.File }

func (w bestEffort) Write(p []byte) (int, error) {
	_, _ = w.file.Write(p)
	return len(p), nil
}

// readLog, like the rest of this file, runs in the agent.
func readLog(dir string) string {
	path := filepath.Join(dir, logFile)
	return readEnd(path+".old", path)
}

// readEnd returns the end of the files that exist, joined, as plain text.
func readEnd(paths ...string) string {
	var all []byte
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		all = append(all, data...)
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		} else if r == '\t' {
			return ' '
		}
		return -1
	}, string(all[max(0, len(all)-shownBytes):])))
}

// exitDetails returns the keeper's error and the end of the program's output, as a suffix for an error message.
func exitDetails(dir string) string {
	var words string
	if outcome := readEnd(filepath.Join(dir, outcomeFile)); outcome != "" {
		words = ": " + outcome
	}
	if log := readLog(dir); log != "" {
		words += "; the end of its output:\n" + log
	}
	return words
}
