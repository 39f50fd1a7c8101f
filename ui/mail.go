package ui

import (
	"cmp"

	"holdco/api"
)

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
