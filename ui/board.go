package ui

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"holdco/api"
	"holdco/internal/paging"
	"holdco/internal/yamlfile"
)

func inboxPage(v *visit) (pageData, error) {
	inbox, err := v.ListInbox(v.ctx, v.name())
	if err != nil {
		return nil, err
	}
	shown := paging.Cut(inbox.GetItems(), v.number("from"), pageSize)
	steps, err := v.PageSteps(v.ctx, &api.PageStepsRequest{Name: v.Firm.GetName(), Limit: 10})
	return pageData{"Items": shown, "Pager": v.byOffset("from", len(shown), len(inbox.GetItems())), "Steps": steps.GetSteps()}, err
}

func receiptResult(receipt *api.Receipt, err error) (result, error) {
	return result{Notice: receipt.GetText()}, err
}

func decide(v *visit) (result, error) {
	r := &api.Ruling{Name: v.Firm.GetName(), Item: v.field("item"), Decision: v.field("decision"), Reason: v.field("reason")}
	if r.Decision == "refuse" {
		if r.Reason == "" {
			return result{}, badField("reason", "say why you refuse; the asker reads it")
		}
		return receiptResult(v.Decide(v.ctx, r))
	}
	var amount yamlfile.Count
	var lasts yamlfile.Duration
	if err := v.parse("amount", &amount); err != nil {
		return result{}, err
	}
	if err := v.parse("lasts", &lasts); err != nil {
		return result{}, err
	}
	// The API would take a zero to mean "as much as was asked for".
	if v.field("amount") != "" && amount <= 0 {
		return result{}, badField("amount", "must be above zero; to give nothing, refuse")
	} else if v.field("lasts") != "" && lasts <= 0 {
		return result{}, badField("lasts", "must be above zero, such as 2h")
	}
	r.Amount, r.Level, r.Hours = int64(amount), v.field("level"), time.Duration(lasts).Hours()
	return receiptResult(v.Decide(v.ctx, r))
}

func sendMail(v *visit) (result, error) {
	return receiptResult(v.SendMail(v.ctx, &api.SendMailRequest{Name: v.Firm.GetName(), To: strings.Fields(v.field("to")),
		Subject: v.field("subject"), Body: v.field("body"), ReplyTo: v.field("reply_to")}))
}

func assign(v *visit) (result, error) {
	var budget yamlfile.Count
	if err := v.parse("budget", &budget); err != nil {
		return result{}, err
	}
	return receiptResult(v.Assign(v.ctx, &api.AssignRequest{Name: v.Firm.GetName(), Title: v.field("title"),
		Details: cmp.Or(v.field("details"), v.field("title")), Budget: int64(budget)}))
}

func revoke(v *visit) (result, error) {
	return receiptResult(v.Revoke(v.ctx, &api.RevokeRequest{Name: v.Firm.GetName(), Worker: v.field("worker"), Resource: v.field("resource"),
		Level: v.field("level"), Reason: v.field("reason")}))
}

func dismiss(v *visit) (result, error) {
	return receiptResult(v.Dismiss(v.ctx, &api.DismissRequest{Name: v.Firm.GetName(), Worker: v.field("worker"), Reason: v.field("reason"), Successor: v.field("successor")}))
}

func label(v *visit) (result, error) {
	return receiptResult(v.Label(v.ctx, &api.LabelRequest{Name: v.Firm.GetName(), Label: v.field("label"), Reason: v.field("reason")}))
}

// changeState returns an action that makes a call such as PauseFirm for the visit's firm, and then shows notice.
func changeState(call func(context.Context, *api.Name, ...grpc.CallOption) (*api.Firm, error), notice string) action {
	return func(v *visit) (result, error) {
		_, err := call(v.ctx, v.name())
		return result{Notice: notice}, err
	}
}

// column is one column of the Work page: all the tasks in one state.
type column struct {
	State string
	Tasks []*api.Task
}

func workPage(v *visit) (pageData, error) {
	list, err := v.ListTasks(v.ctx, v.name())
	var columns []column
	for _, state := range []string{"open", "in_progress", "blocked", "done", "cancelled"} {
		tasks := slices.DeleteFunc(slices.Clone(list.GetTasks()), func(t *api.Task) bool { return t.GetState() != state })
		slices.Reverse(tasks)
		if len(tasks) > 0 || state != "cancelled" {
			columns = append(columns, column{state, tasks})
		}
	}
	return pageData{"Columns": columns}, err
}

func mailPage(v *visit) (pageData, error) {
	name := v.Firm.GetName()
	list, err := v.PageMail(v.ctx, &api.PageMailRequest{Name: name, Search: v.Query("q"), Worker: v.Query("worker"), Offset: v.number("from"), Limit: pageSize})
	if err != nil {
		return nil, err
	}
	open := v.Query("thread")
	if len(list.GetMail()) > 0 {
		open = cmp.Or(open, list.GetMail()[0].GetThread())
	}
	f := pageData{"Threads": list, "Open": open, "Pager": v.byOffset("from", len(list.GetMail()), int(list.GetTotal()))}
	if open == "" {
		return f, nil
	}
	thread, err := v.PageMail(v.ctx, &api.PageMailRequest{Name: name, Thread: open, Offset: v.number("in"), Limit: pageSize})
	if mail := thread.GetMail(); len(mail) > 0 {
		f["Thread"], f["Open"], f["ThreadPager"] = mail, mail[0].GetThread(), v.byOffset("in", len(mail), int(thread.GetTotal()))
	}
	return f, err
}
