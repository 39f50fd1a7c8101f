package keeper

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
)

const (
	// The log is two files of this size at most.
	logHalf = 64 << 10
	// logPause follows each full file, so that a flood costs the host little and slows only its source.
	logPause = 50 * time.Millisecond
	// shownBytes is how much of the end of a log goes into an error.
	shownBytes = 4 << 10
)

// keepLog copies from until it ends. It goes on reading if the disk is full, so that the program can run.
func keepLog(path string, from io.Reader) {
	for {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		n, _ := io.CopyN(bestEffort{f}, from, logHalf)
		if err == nil {
			f.Close()
		}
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

// exitDetails is what the keeper and its program said, to be added to a sentence.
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

func exitError(dir, what string) error { return errors.New(what + exitDetails(dir)) }
