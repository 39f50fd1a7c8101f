package turns

import (
	"holdco/api"
	"holdco/office/internal/officerpc"
)

// FirmReader builds the turns and transcripts of all of a firm's workers, in one pass over the firm's events.
type FirmReader struct {
	ended bool
	take  func(worker string, entry *api.TranscriptEntry)
	// readers is keyed by sandbox, and past by worker.
	readers map[string]*Reader
	past    map[string][]*api.Turn
	firm    string
}

// NewFirmReader returns a reader that calls take with each transcript entry and its worker's id. It leaves each request's Context
// empty, since listing the whole conversation for every request takes quadratic time. Call the method Context instead.
func NewFirmReader(firm *api.Firm, take func(worker string, entry *api.TranscriptEntry)) *FirmReader {
	r := &FirmReader{firm: firm.GetName(), ended: firm.GetOutcome() != "", take: take, readers: map[string]*Reader{}, past: map[string][]*api.Turn{}}
	for _, w := range firm.GetWorkers() {
		reader := NewReader(w.GetId(), firm.GetFoundedAt().AsTime())
		reader.keepsContext, r.readers[officerpc.SandboxName(r.firm, w.GetId())] = true, reader
	}
	return r
}

// Read takes the firm's next event. It ignores an event of any sandbox but a worker's.
func (r *FirmReader) Read(event *api.Event) {
	reader := r.readers[event.GetSandbox()]
	if reader == nil {
		return
	}
	switch past, entry := reader.Read(event); {
	case past != nil:
		r.past[reader.worker] = append(r.past[reader.worker], past)
	case entry != nil:
		r.take(reader.worker, entry)
	}
}

// Latest returns a worker's newest turn, or nil.
func (r *FirmReader) Latest(worker string) *api.Turn {
	return r.readers[officerpc.SandboxName(r.firm, worker)].Latest()
}

// Context returns the messages of a worker's newest request as netguard listed them, as in "1-40,43", and the entry of each number.
func (r *FirmReader) Context(worker string) (list string, numbering *Numbering) {
	reader := r.readers[officerpc.SandboxName(r.firm, worker)]
	return reader.context, reader.numbering
}

// Turns returns a worker's turns. Call it after the last event.
func (r *FirmReader) Turns(w *api.Worker) []*api.Turn {
	last := r.Latest(w.GetId())
	if last == nil {
		return nil
	}
	if last.GetEnding() == Running && (r.ended || w.GetState() == "left" || w.GetState() == "stopped") {
		last.Ending = Interrupted
	}
	return append(r.past[w.GetId()], last)
}
