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

// These files in the worker's home track the conversation of an external harness. The programs call a conversation a session.
const (
	// sessionFile holds the id of the program's conversation.
	sessionFile = ".holdco/session"
	// turnStartFile holds the size of the conversation's file before the current turn, so that a refused turn can be cut off
	// again. A retry of a failed turn keeps the first attempt's value, since that attempt has already added the turn's prompt.
	turnStartFile = ".holdco/turn-start"
	// failedStartsFile counts the consecutive starts in which the program exited before it accepted its prompt.
	failedStartsFile = ".holdco/failed-starts"
	// After maxFailedStarts such starts, the program is tried without its conversation. Fewer failures may only mean a temporary
	// lack of memory or processes.
	maxFailedStarts = 3
	// lostFile marks that the conversation was lost, so that the next prompt tells the worker. It is removed once a new
	// conversation has begun. If the old conversation was only set aside and may be put back, the file holds its id.
	lostFile = ".holdco/lost-session"

	lostNote = "Your earlier conversation could not be loaded, so this is a new one. Your files and show_firm say where things stand.\n\n"
)

// read returns the text of a file in the worker's home, or "" if it can't be read.
func (w Worker) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(w.Home, name))
	return string(data)
}

// remove deletes files from the worker's home. They need not exist.
func (w Worker) remove(names ...string) {
	for _, name := range names {
		_ = os.Remove(filepath.Join(w.Home, name))
	}
}

// sessionIn returns the conversation id that is stored in a file, or "" if the file holds no valid id.
func (w Worker) sessionIn(file string) string {
	id, err := uuid.Parse(w.read(file))
	if err != nil {
		return ""
	}
	return id.String()
}

// find returns the path of a file in the worker's home that matches a pattern, or "".
func (w Worker) find(pattern string) string {
	found, _ := filepath.Glob(filepath.Join(w.Home, pattern)) // Glob fails only on a malformed pattern.
	if len(found) == 0 {
		return ""
	}
	return found[0]
}

// forgetConversation makes the next start begin a new conversation. If tell is true, the next prompt tells the worker so.
func (w Worker) forgetConversation(tell bool) {
	w.remove(sessionFile, turnStartFile, failedStartsFile)
	if tell {
		_ = w.WriteFile(lostFile, "") // Ignore an error, since the disk may be full.
	}
}

// conversationIsGarbled reports whether the conversation's file doesn't even start with JSON, as when the worker's shell has
// overwritten it. Without this check, Pi would start a new conversation and the worker would not be told.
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

// noteFailedStart counts a failed start, and tests whether the conversation is the cause. After maxFailedStarts failures it sets
// the conversation aside, and returns true. If the next start fails too, the cause is elsewhere, and it puts the conversation
// back.
func (p *program) noteFailedStart() bool {
	w := p.worker
	current, lost := filepath.Join(w.Home, sessionFile), filepath.Join(w.Home, lostFile)
	if w.sessionIn(lostFile) != "" {
		_ = os.Rename(lost, current) // If this fails, the worker is told of the loss.
		w.remove(turnStartFile)
		return false
	}
	count, _ := strconv.Atoi(w.read(failedStartsFile)) // A missing file counts as 0.
	// If the count can't be written, a full disk is a likelier cause of the failed start than the conversation.
	if w.WriteFile(failedStartsFile, strconv.Itoa(count+1)) != nil || count+1 < maxFailedStarts {
		return false
	}
	w.remove(failedStartsFile, turnStartFile)
	return p.conversationFile() != "" && os.Rename(current, lost) == nil
}

// conversationFile returns the path of the current conversation's file, or "" if there is none.
func (p *program) conversationFile() string {
	session := p.worker.sessionIn(sessionFile)
	if session == "" {
		return ""
	}
	return p.worker.find(p.conversationGlob(session))
}

// markTurn notes where the current turn starts in the conversation's file. If that fails, as on a full disk, a refusal in this
// turn loses the whole conversation.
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

// rollBack removes the current turn from the conversation. A provider that has refused a turn would refuse every later request
// that includes it. The program must have stopped.
func (p *program) rollBack() error {
	defer p.worker.remove(turnStartFile)
	mark := p.worker.read(turnStartFile)
	size, _ := strconv.ParseInt(mark, 10, 64) // If the turn's start was not noted, the whole conversation is dropped.
	path := p.conversationFile()
	if info, err := os.Stat(path); err != nil || size <= 0 || size > info.Size() {
		p.worker.forgetConversation(mark != "0") // Tell the worker only if earlier turns are lost too.
		return nil
	}
	if err := os.Truncate(path, size); err != nil {
		return fmt.Errorf("take the refused turn out of the conversation: %w", err)
	}
	return nil
}
