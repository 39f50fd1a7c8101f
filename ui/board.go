package ui

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/internal/paging"
	"holdco/internal/yamlfile"
)

func inboxPage(v *visit) (facts, error) {
	inbox, err := v.ListInbox(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	shown := paging.Cut(inbox.GetItems(), v.number("from"), pageSize)
	steps, err := v.PageSteps(v.ctx, &api.PageStepsRequest{Name: v.Firm.GetName(), Limit: 10})
	return facts{"Items": shown, "Pager": v.byOffset("from", len(shown), len(inbox.GetItems())), "Steps": steps.GetSteps()}, err
}

func told(receipt *api.Receipt, err error) (result, error) {
	return result{Notice: receipt.GetText()}, err
}

func rule(v *visit) (result, error) {
	r := &api.Ruling{Name: v.Firm.GetName(), Item: v.field("item"), Decision: v.field("decision"), Reason: v.field("reason")}
	if r.Decision == "refuse" {
		if r.Reason == "" {
			return result{}, badField("reason", "say why you refuse; the asker reads it")
		}
		return told(v.Decide(v.ctx, r))
	}
	var amount yamlfile.Count
	var lasts yamlfile.Duration
	if err := cmp.Or(v.parse("amount", &amount), v.parse("lasts", &lasts)); err != nil {
		return result{}, err
	}
	// The API takes a zero for "as asked".
	if v.field("amount") != "" && amount <= 0 {
		return result{}, badField("amount", "must be above zero; to give nothing, refuse")
	} else if v.field("lasts") != "" && lasts <= 0 {
		return result{}, badField("lasts", "must be above zero, such as 2h")
	}
	r.Amount, r.Level, r.Hours = int64(amount), v.field("level"), time.Duration(lasts).Hours()
	return told(v.Decide(v.ctx, r))
}

func sendMail(v *visit) (result, error) {
	return told(v.SendMail(v.ctx, &api.SendMailRequest{Name: v.Firm.GetName(), To: strings.Fields(v.field("to")),
		Subject: v.field("subject"), Body: v.field("body"), ReplyTo: v.field("reply_to")}))
}

func assign(v *visit) (result, error) {
	var budget yamlfile.Count
	if err := v.parse("budget", &budget); err != nil {
		return result{}, err
	}
	return told(v.Assign(v.ctx, &api.AssignRequest{Name: v.Firm.GetName(), Title: v.field("title"),
		Details: cmp.Or(v.field("details"), v.field("title")), Budget: int64(budget)}))
}

func revoke(v *visit) (result, error) {
	return told(v.Revoke(v.ctx, &api.RevokeRequest{Name: v.Firm.GetName(), Worker: v.field("worker"), Resource: v.field("resource"),
		Level: v.field("level"), Reason: v.field("reason")}))
}

func dismiss(v *visit) (result, error) {
	return told(v.Dismiss(v.ctx, &api.DismissRequest{Name: v.Firm.GetName(), Worker: v.field("worker"), Reason: v.field("reason"), Successor: v.field("successor")}))
}

func label(v *visit) (result, error) {
	return told(v.Label(v.ctx, &api.LabelRequest{Name: v.Firm.GetName(), Label: v.field("label"), Reason: v.field("reason")}))
}

func pause(v *visit) (result, error) {
	_, err := v.PauseFirm(v.ctx, v.name())
	return result{Notice: "The firm is paused."}, err
}

func resume(v *visit) (result, error) {
	_, err := v.ResumeFirm(v.ctx, v.name())
	return result{Notice: "The firm goes on."}, err
}

func cancel(v *visit) (result, error) {
	_, err := v.CancelFirm(v.ctx, v.name())
	return result{Notice: "The firm has ended."}, err
}

// column is the tasks in one state.
type column struct {
	State string
	Tasks []*api.Task
}

func workPage(v *visit) (facts, error) {
	list, err := v.ListTasks(v.ctx, v.name())
	var columns []column
	for _, state := range []string{"open", "in_progress", "blocked", "done", "cancelled"} {
		tasks := slices.DeleteFunc(slices.Clone(list.GetTasks()), func(t *api.Task) bool { return t.GetState() != state })
		if slices.Reverse(tasks); len(tasks) > 0 || state != "cancelled" {
			columns = append(columns, column{state, tasks})
		}
	}
	return facts{"Columns": columns}, err
}
