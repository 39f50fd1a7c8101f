// Package scorer runs a scorer's program inside the scorer's sandbox, and provides the `untrusted` command, with which that program runs
// the workers' code. No worker can reach this sandbox, so all in it is the user's own, except for what `untrusted` starts.
package scorer

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

const (
	// filesPrefix starts the path of the folder that holds the scorer's files.
	filesPrefix = guestcmd.ScorerRoot + "/files-"
	binFolder   = guestcmd.ScorerRoot + "/bin"
)

// try is one run of a scorer's program.
type try struct {
	guestcmd.Program
	// These folders have random names, so that the workers can't make a symbolic link that leads the program into one.
	files, home, export, answers string
}

// Main implements guestcmd.Score.
func Main([]string) int {
	// This command kills its user's processes and empties its folders, so it must never run outside a sandbox.
	if os.Getppid() != 1 || os.Args[0] != channel.GuestBinary {
		fmt.Fprintln(os.Stderr, "only a sandbox's host can run this command")
		return 2
	}
	var result guestcmd.ProgramResult
	var err error
	if result.Answer, err = score(bufio.NewReaderSize(os.Stdin, 64<<10)); err != nil {
		result.Failure = err.Error()
	}
	if json.NewEncoder(os.Stdout).Encode(result) != nil {
		return 1
	}
	return 0
}

func score(in *bufio.Reader) ([]byte, error) {
	random := func(name string) string { return filepath.Join(guestcmd.ScorerRoot, name+"-"+rand.Text()) }
	t := &try{files: filesPrefix + rand.Text(), home: random("home"), export: random("export"), answers: random("score")}
	header, err := in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(header, &t.Program)
	}
	if err != nil || len(t.Files) == 0 {
		return nil, errors.New("the sandbox was sent no program")
	}
	if err := removeEarlierTry(); err != nil {
		return nil, fmt.Errorf("the try was interrupted, and what it left could not be removed: %w", err)
	}
	if err := t.prepare(in); errors.Is(err, unix.ENOSPC) {
		return nil, fmt.Errorf("%w; the scorer's files, the repository and the export must fit on the sandbox's disk", err)
	} else if err != nil {
		return nil, err
	}
	if err := t.run(); err != nil {
		return nil, err
	}
	if err := checkForLateLinks(); err != nil {
		return nil, err
	}
	return t.readAnswer()
}

// removeEarlierTry ends the processes and removes the files of a try whose host was interrupted.
func removeEarlierTry() error {
	if _, err := os.Lstat(guestcmd.ScorerRoot); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_ = unix.Kill(-1, unix.SIGKILL) // This fails if there are no other processes.
	// The processes, and the mounts of their enclosure, take a moment to go.
	err := emptyFolders()
	for deadline := time.Now().Add(5 * time.Second); err != nil && time.Now().Before(deadline); err = emptyFolders() {
		time.Sleep(20 * time.Millisecond)
	}
	return err
}

// emptyFolders removes all that the normal user has written.
func emptyFolders() error {
	for _, folder := range append([]string{channel.Workspace}, channel.PrivateFolders...) {
		_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && path != folder {
				_ = os.Chmod(path, 0o700) // If this fails, so does the removal.
			}
			return nil
		})
		entries, err := os.ReadDir(folder)
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, entry.Name())))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *try) prepare(in *bufio.Reader) error {
	for _, folder := range []string{t.files, t.home, t.export, t.answers, binFolder} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	if err := os.Symlink(channel.GuestBinary, filepath.Join(binFolder, guestcmd.Untrusted)); err != nil {
		return err
	}
	for i, file := range t.Files {
		if err := writeScorerFile(t.files, file, in, i == 0); err != nil {
			return err
		}
	}
	if err := checkOut(guestcmd.Repo, t.Commit, io.LimitReader(in, t.BundleSize)); err != nil {
		return fmt.Errorf("checking out the repository: %w", err)
	}
	if err := disarmLinks(); err != nil {
		return err
	}
	if err := unpack(t.export, in); err != nil {
		return fmt.Errorf("unpacking the export: %w", err)
	}
	// The input ends only if the host has sent all of it, and found no fault in it.
	_, err := io.Copy(io.Discard, in)
	return err
}

func (t *try) scorePath() string { return filepath.Join(t.answers, "score") }

// run returns nil if the program exits with status 0. The program writes straight to this process's standard error, so nothing here
// waits for a background process that still holds it.
func (t *try) run() error {
	name := t.Files[0].Name
	ctx, cancel := context.WithTimeout(context.Background(), t.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(t.files, name))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = t.files, os.Stderr, os.Stderr, &syscall.SysProcAttr{Setsid: true}
	cmd.Env = append(cmd.Environ(), "REPO="+guestcmd.Repo, "EXPORT="+t.export, "SCORE="+t.scorePath(),
		"HOME="+t.home, "PATH="+binFolder+":"+os.Getenv("PATH"))
	if t.SiteURL != "" {
		cmd.Env = append(cmd.Env, "SITE_URL="+t.SiteURL)
	}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	if err := cmd.Start(); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the sandbox lacks the interpreter that the #! line of %s names; correct that line, or give the scorer an image that has it", name)
	} else if err != nil {
		return fmt.Errorf("%s could not be started: %w; check its #! line, and the scorer's rules", name, errors.Unwrap(err))
	}
	_ = unix.Setpriority(unix.PRIO_PGRP, cmd.Process.Pid, channel.CommandNice) // The program also works at a helper's priority.
	err := cmd.Wait()
	_ = cmd.Cancel() // End what the program left in the background. This fails if there is nothing.
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s timed out after %s; make it faster, or raise its timeout", name, t.Timeout)
	case !exited:
		return err
	case exit.ExitCode() < 0:
		return fmt.Errorf("%s crashed (%w); see its output", name, err)
	case exit.ExitCode() == statusNotFound:
		return fmt.Errorf("%s exited with status 127, which means that a program was not found; see its output, and give the scorer an image that has it", name)
	}
	return fmt.Errorf("%s exited with status %d; see its output. To answer no, write 0 to $SCORE and exit with status 0", name, exit.ExitCode())
}

func (t *try) readAnswer() ([]byte, error) {
	name := t.Files[0].Name
	info, err := os.Stat(t.scorePath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf(`%s gave no answer; it must write its score to the file $SCORE, as in: echo 1 > "$SCORE"`, name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s made $SCORE something other than a plain file", name)
	case info.Size() > guestcmd.MaxAnswer:
		return nil, fmt.Errorf("%s wrote more than %d KiB to $SCORE; shorten its reason", name, guestcmd.MaxAnswer>>10)
	}
	return os.ReadFile(t.scorePath())
}
