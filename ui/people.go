package ui

import (
	"slices"
	"strconv"

	"holdco/api"
)

// chartRow is a worker in the organization chart, with its depth below the CEO, which is capped at 5.
type chartRow struct {
	*api.Worker
	Depth int
}

// chart lists the workers in the order of an organization chart, with each manager followed by its reports.
func chart(workers []*api.Worker) (rows []chartRow) {
	added := map[*api.Worker]bool{}
	var add func(*api.Worker, int)
	add = func(w *api.Worker, depth int) {
		if added[w] {
			return
		}
		added[w], rows = true, append(rows, chartRow{w, min(depth, 5)})
		for _, report := range workers {
			if report.GetManager() == w.GetId() {
				add(report, depth+1)
			}
		}
	}
	for _, w := range workers {
		if w.GetManager() == "" {
			add(w, 0)
		}
	}
	for _, w := range workers {
		add(w, 0)
	}
	return rows
}

func peoplePage(v *visit) (pageData, error) {
	workers := v.Firm.GetWorkers()
	return pageData{"Chart": chart(workers),
		"Contractors": slices.DeleteFunc(slices.Clone(workers), func(w *api.Worker) bool { return w.GetContract() == nil })}, nil
}

func (v *visit) worker() (*api.Worker, error) {
	w := v.Worker(v.r.PathValue("worker"))
	if w == nil {
		return nil, notFound("The firm has no such worker.")
	}
	v.Title = w.GetName()
	return w, nil
}

func workerPage(v *visit) (pageData, error) {
	w, err := v.worker()
	if err != nil {
		return nil, err
	}
	turns, err := v.ListTurns(v.ctx, &api.ListTurnsRequest{Name: v.Firm.GetName(), Worker: w.GetId(), After: uint64(v.number("after")), Limit: pageSize})
	if err != nil {
		return nil, err
	}
	entry, err := v.sandbox(w.GetId())
	return pageData{"Worker": w, "Turns": turns, "Pager": v.byCursor("after", turns.GetNext()), "Sandbox": entry}, err
}

func transcriptPage(v *visit) (pageData, error) {
	w, err := v.worker()
	if err != nil {
		return nil, err
	}
	index, err := strconv.ParseUint(v.r.PathValue("n"), 10, 32)
	if err != nil || index == 0 {
		return nil, notFound("A turn has a number from 1.")
	}
	turns, err := v.ListTurns(v.ctx, &api.ListTurnsRequest{Name: v.Firm.GetName(), Worker: w.GetId(), After: index - 1, Limit: 1})
	if err != nil {
		return nil, err
	} else if len(turns.GetTurns()) == 0 {
		return nil, notFound("The record has no such turn.")
	}
	turn := turns.GetTurns()[0]
	v.Poll = turn.GetEnding() == "running"
	transcript, err := v.GetTranscript(v.ctx, &api.GetTranscriptRequest{Name: v.Firm.GetName(), Worker: w.GetId(), Turn: index,
		After: uint64(v.number("after")), Limit: 4 * pageSize})
	return pageData{"Worker": w, "Turn": turn, "Before": index - 1, "After": min(turns.GetNext(), 1) * (index + 1),
		"Transcript": transcript, "Pager": v.byCursor("after", transcript.GetNext())}, err
}
