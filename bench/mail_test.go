//go:build full

package bench

import (
	"testing"
	"time"

	"holdco/api"
)

// This benchmark measures how soon a mail wakes an idle worker. It compares the time of sending with the times in the host's
// record, which is valid because the host runs on this machine and has the same clock.
var _ = row("mail", func(t *testing.T) {
	const letters = 15
	d := deploy(t, 3)
	ceo, turns := d.idleFirm("acme"), 1
	prompted, ended, commit := series{name: "mail to prompt"}, series{name: "mail to the turn's end"}, series{name: "one bare Raft commit"}
	alternate(5, func() {
		var sent []time.Time
		for range letters {
			time.Sleep(50 * time.Millisecond)
			sent = append(sent, time.Now())
			_, err := d.SendMail(t.Context(), &api.SendMailRequest{Name: "acme", Subject: "Hello", Body: "This needs no answer."})
			check(t, err)
			time.Sleep(100 * time.Millisecond) // Polling at once would slow the turn.
			turns++
			d.awaitIdle("acme", turns)
		}
		past, err := d.ListTurns(t.Context(), &api.ListTurnsRequest{Name: "acme", Worker: ceo, After: uint64(turns - letters)})
		check(t, err)
		if len(past.GetTurns()) != letters {
			t.Fatalf("%d letters led to %d turns", letters, len(past.GetTurns()))
		}
		var toPrompt, toEnd []float64
		for i, turn := range past.GetTurns() {
			toPrompt = append(toPrompt, turn.GetStartedAt().AsTime().Sub(sent[i]).Seconds()*1000)
			toEnd = append(toEnd, turn.GetEndedAt().AsTime().Sub(sent[i]).Seconds()*1000)
		}
		prompted.values, ended.values = append(prompted.values, median(toPrompt)), append(ended.values, median(toEnd))
	}, func() { commit.values = append(commit.values, bareRaft(t, 1).MedianMillis) })
	report("From The Board's mail until an idle worker's host hands its harness the prompt, p50; 3 servers", "ms", prompted, commit, atMost(10))
	report("Until the harness has also started, had a playbook's answer through netguard, and ended", "ms", ended, commit, target{})
})
