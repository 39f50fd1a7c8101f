package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/uuid"
)

const (
	// sessionFile holds the id of the program's conversation.
	sessionFile = ".holdco/session"
	// turnStartFile holds the size of the conversation's file before the turn that is under way. It outlasts a
	// failed attempt, which has put the turn's mail in the conversation too.
	turnStartFile = ".holdco/turn-start"
	// failedStartsFile counts the starts in a row in which the program ended before it had taken its prompt.
	failedStartsFile = ".holdco/failed-starts"
	// maxFailedStarts is after how many of those it is tried without its conversation. Fewer may be a passing lack of memory or processes.
	maxFailedStarts = 3
	// lostFile is there from the loss of a conversation until the next has begun. It holds the id of one that may be taken up again.
	lostFile = ".holdco/lost-session"

	lostNote = "Your earlier conversation could not be loaded, so this is a new one. Your files and show_firm say where things stand.\n\n"
)

// session returns "" if no conversation has been started.
func (w Worker) session() string { return w.sessionIn(sessionFile) }

func (w Worker) sessionIn(file string) string {
	stored, _ := os.ReadFile(filepath.Join(w.Home, file))
	id, err := uuid.ParseBytes(stored)
	if err != nil {
		return ""
	}
	return id.String()
}

// find returns a file in the worker's home that fits a pattern, or "".
func (w Worker) find(pattern string) string {
	found, _ := filepath.Glob(filepath.Join(w.Home, pattern)) // The patterns are well formed.
	if len(found) == 0 {
		return ""
	}
	return found[0]
}

func (w Worker) forgetConversation() {
	_ = os.Remove(filepath.Join(w.Home, sessionFile)) // There may be none.
	w.unmarkTurn()
	w.clearFailedStarts()
}

// loseConversation is forgetConversation where the worker must be told.
func (w Worker) loseConversation() {
	w.forgetConversation()
	_ = w.WriteFile(lostFile, "") // The disk may be full.
}

// conversationIsGarbled reports whether the conversation's file doesn't even start with JSON, as when the worker's shell
// has overwritten it. Pi would start anew without a word.
func (p *program) conversationIsGarbled() bool {
	file, err := os.Open(p.conversationFile())
	if err != nil {
		return false
	}
	defer file.Close()
	err = json.NewDecoder(io.LimitReader(file, maxLine)).Decode(new(json.RawMessage))
	_, garbled := errors.AsType[*json.SyntaxError](err)
	return garbled || errors.Is(err, io.EOF)
}

// noteFailedStart finds out whether the conversation is the cause. After a few failures, the next start is
// without it. If that fails too, the cause lies elsewhere, and the conversation is put back.
// It reports whether it has set the conversation aside.
func (p *program) noteFailedStart() bool {
	w := p.worker
	current, lost := filepath.Join(w.Home, sessionFile), filepath.Join(w.Home, lostFile)
	if w.sessionIn(lostFile) != "" {
		_ = os.Rename(lost, current) // If this fails, the worker is told of the loss.
		w.unmarkTurn()
		return false
	}
	if w.countFailedStart() < maxFailedStarts {
		return false
	}
	w.clearFailedStarts()
	w.unmarkTurn()
	return p.conversationFile() != "" && os.Rename(current, lost) == nil
}

// conversationFile returns "" if there is none.
func (p *program) conversationFile() string {
	session := p.worker.session()
	if session == "" {
		return ""
	}
	return p.worker.find(p.conversationGlob(session))
}

// noteBegun is for a program that has taken its first prompt, and with that any word of a lost conversation.
func (w Worker) noteBegun() {
	w.clearFailedStarts()
	_ = os.Remove(filepath.Join(w.Home, lostFile)) // There is seldom one.
}

// countFailedStart returns the count with this one, or 0 on a full disk, which is then the likelier cause.
func (w Worker) countFailedStart() int {
	stored, _ := os.ReadFile(filepath.Join(w.Home, failedStartsFile))
	count, _ := strconv.Atoi(string(stored)) // Without the file, it is 0.
	if w.WriteFile(failedStartsFile, strconv.Itoa(count+1)) != nil {
		return 0
	}
	return count + 1
}

func (w Worker) clearFailedStarts() { _ = os.Remove(filepath.Join(w.Home, failedStartsFile)) }

// markTurn may fail, as on a full disk. A refusal then costs the whole conversation.
func (p *program) markTurn() {
	if p.worker.find(turnStartFile) != "" {
		return
	}
	var size int64
	if info, err := os.Stat(p.conversationFile()); err == nil {
		size = info.Size()
	}
	_ = p.worker.WriteFile(turnStartFile, fmt.Sprint(size))
}

func (w Worker) unmarkTurn() { _ = os.Remove(filepath.Join(w.Home, turnStartFile)) }

// rollBack takes the present turn out of the conversation, since a provider that has refused it would refuse
// every later one that follows it. The program must have stopped.
func (p *program) rollBack() error {
	defer p.worker.unmarkTurn()
	mark, _ := os.ReadFile(filepath.Join(p.worker.Home, turnStartFile))
	size, _ := strconv.ParseInt(string(mark), 10, 64) // Without a mark, nothing is kept.
	path := p.conversationFile()
	if info, err := os.Stat(path); err != nil || size <= 0 || size > info.Size() {
		if string(mark) == "0" { // This turn was its first.
			p.worker.forgetConversation()
		} else {
			p.worker.loseConversation()
		}
		return nil
	}
	if err := os.Truncate(path, size); err != nil {
		return fmt.Errorf("take the refused turn out of the conversation: %w", err)
	}
	return nil
}
