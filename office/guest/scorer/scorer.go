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
	"strconv"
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

// installation is a scorer's program as it is set up in the sandbox.
type installation struct {
	// Name is the program's path within Files.
	Name string
	// These folders have random names, so that the workers can't make a symbolic link that leads the program into one.
	Files, Home, Export, Answers string
}

// try is one run of a scorer's program.
type try struct {
	*installation
	scorePath string
	timeout   time.Duration
	// env holds the variables that only this kind of scorer gets.
	env           []string
	input, output *os.File
	// kill ends the program, which has that process id, when its time is up.
	kill func(pid int)
}

// Main implements guestcmd.Score.
func Main([]string) int { return reportToHost(score) }

// startedByHost guards the commands that kill their user's processes and empty its folders, which must never run outside a sandbox.
func startedByHost() bool {
	if os.Getppid() != 1 || os.Args[0] != channel.GuestBinary {
		fmt.Fprintln(os.Stderr, "only a sandbox's host can run this command")
		return false
	}
	return true
}

// reportToHost gives run the standard input, and prints what it returns as a guestcmd.ProgramResult.
func reportToHost(run func(*bufio.Reader) ([]byte, error)) int {
	if !startedByHost() {
		return 2
	}
	var result guestcmd.ProgramResult
	var err error
	if result.Answer, err = run(bufio.NewReaderSize(os.Stdin, 64<<10)); err != nil {
		result.Failure = err.Error()
	}
	if json.NewEncoder(os.Stdout).Encode(result) != nil {
		return 1
	}
	return 0
}

func score(in *bufio.Reader) ([]byte, error) {
	installed, program, err := install(in)
	if err != nil {
		return nil, err
	}
	t := &try{installation: installed, scorePath: filepath.Join(installed.Answers, "score"), timeout: program.Timeout, output: os.Stderr,
		env: []string{"REPO=" + guestcmd.Repo, "EXPORT=" + installed.Export}, kill: killGroup}
	if program.SiteURL != "" {
		t.env = append(t.env, "SITE_URL="+program.SiteURL)
	}
	pid, err := t.run(context.Background())
	if pid != 0 {
		killGroup(pid) // End what the program left in the background.
	}
	if err != nil {
		return nil, err
	}
	if err := checkForLateLinks(); err != nil {
		return nil, err
	}
	return t.readAnswer()
}

func killGroup(pid int) {
	_ = unix.Kill(-pid, unix.SIGKILL) // This fails if the group is empty.
}

// install empties the sandbox, and sets up what the input of guestcmd.Score holds.
func install(in *bufio.Reader) (*installation, guestcmd.Program, error) {
	var program guestcmd.Program
	header, err := in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(header, &program)
	}
	if err != nil || len(program.Files) == 0 {
		return nil, program, errors.New("the sandbox was sent no program")
	}
	if err := removeEarlierTry(); err != nil {
		return nil, program, fmt.Errorf("the try was interrupted, and what it left could not be removed: %w", err)
	}
	random := func(name string) string { return filepath.Join(guestcmd.ScorerRoot, name+"-"+rand.Text()) }
	installed := &installation{Name: program.Files[0].Name, Files: filesPrefix + rand.Text(), Home: random("home"), Export: random("export"),
		Answers: random("score")}
	if err = installed.prepare(program, in); errors.Is(err, unix.ENOSPC) {
		err = fmt.Errorf("%w; the scorer's files, the repository and the export must fit on the sandbox's disk", err)
	}
	return installed, program, err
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

func (s *installation) prepare(program guestcmd.Program, in *bufio.Reader) error {
	for _, folder := range []string{s.Files, s.Home, s.Export, s.Answers, binFolder} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	if err := os.Symlink(channel.GuestBinary, filepath.Join(binFolder, guestcmd.Untrusted)); err != nil {
		return err
	}
	for i, file := range program.Files {
		if err := writeScorerFile(s.Files, file, in, i == 0); err != nil {
			return err
		}
	}
	if err := checkOut(guestcmd.Repo, program.Commit, io.LimitReader(in, program.BundleSize)); err != nil {
		return fmt.Errorf("checking out the repository: %w", err)
	}
	if err := disarmLinks(); err != nil {
		return err
	}
	if err := unpack(s.Export, in); err != nil {
		return fmt.Errorf("unpacking the export: %w", err)
	}
	// The input ends only if the host has sent all of it, and found no fault in it.
	_, err := io.Copy(io.Discard, in)
	return err
}

// run returns no error if the program exits with status 0. pid is 0 if it never started. The program writes straight to t.output, so
// nothing here waits for a background process that still holds that file.
func (t *try) run(ctx context.Context) (pid int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(t.Files, t.Name))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = t.Files, t.output, t.output, &syscall.SysProcAttr{Setsid: true}
	if t.input != nil {
		cmd.Stdin = t.input
	}
	cmd.Env = append(append(cmd.Environ(), t.env...), "SCORE="+t.scorePath, "HOME="+t.Home, "PATH="+binFolder+":"+os.Getenv("PATH"))
	cmd.Cancel = func() error {
		t.kill(cmd.Process.Pid)
		return nil
	}
	err := cmd.Start()
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return 0, t.explain(ctx, err)
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("the sandbox lacks the interpreter that the #! line of %s names; correct that line, or give the scorer an image that has it", t.Name)
	default:
		return 0, fmt.Errorf("%s could not be started: %w; check its #! line, and the scorer's rules", t.Name, errors.Unwrap(err))
	}
	// Errors are ignored, since the program also works with a helper's claims to the CPU and to memory.
	pid = cmd.Process.Pid
	_ = unix.Setpriority(unix.PRIO_PGRP, pid, channel.CommandNice)
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(channel.CommandOOMScore)), 0)
	return pid, t.explain(ctx, cmd.Wait())
}

// explain words the error with which the program ended, if it has one.
func (t *try) explain(ctx context.Context, err error) error {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s timed out after %s; make it faster, or raise its timeout", t.Name, t.timeout)
	case !exited:
		return err
	case exit.ExitCode() < 0:
		return fmt.Errorf("%s crashed (%w); see its output", t.Name, err)
	case exit.ExitCode() == statusNotFound:
		return fmt.Errorf("%s exited with status 127, which means that a program was not found; see its output, and give the scorer an image that has it", t.Name)
	}
	return fmt.Errorf("%s exited with status %d; see its output. To answer no, write 0 to $SCORE and exit with status 0", t.Name, exit.ExitCode())
}

func (t *try) readAnswer() ([]byte, error) {
	name := t.Name
	info, err := os.Stat(t.scorePath)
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
	return os.ReadFile(t.scorePath)
}
