package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"holdco/api"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/internal/models"
	"holdco/office/analysis/result"
)

const scriptedNotice = "scripted: a playbook stands in for the model, so this run says nothing of how a model behaves"

// scriptedNoticeOf returns the notice for a scripted firm, in which some workers may have a real model.
func scriptedNoticeOf(firm *api.Firm) string {
	if slices.ContainsFunc(firm.Workers, func(w *api.Worker) bool { return w.Model != "" && !strings.HasPrefix(w.Model, models.Playbook+"/") }) {
		return "scripted in part: what a playbook's workers did says nothing of how a model behaves"
	}
	return scriptedNotice
}

// printFirm prints a firm as text. It always says whether the run was scripted, and which isolation the workers had.
func printFirm(w io.Writer, firm *api.Firm) {
	var used, boundaries []string
	var estimated int64
	for _, worker := range firm.Workers {
		used = append(used, worker.Model)
		boundaries = append(boundaries, drivers.DescribeIsolation(worker.Isolation))
		estimated += worker.TokensEstimated
	}
	model := joinDistinct(used, ", ")
	if firm.Scripted {
		model = strings.TrimSpace(model + " (" + scriptedNoticeOf(firm) + ")")
	}
	tokens := fmt.Sprintf("%s spent of %s approved", humanize.Comma(firm.TokensSpent), humanize.Comma(firm.Budget))
	if estimated > 0 {
		tokens += fmt.Sprintf(" (%s of the spend is estimated)", humanize.Comma(estimated))
	}
	if firm.TokensCached > 0 {
		tokens += fmt.Sprintf("; %s cache reads", humanize.Comma(firm.TokensCached))
	}
	milestones := textsOf(firm.Scenario.GetMilestones(), (*api.Milestone).GetName)
	reason, log, _ := strings.Cut(firm.Reason, "\n")
	printFields(w, append([]field{
		{"Firm", firm.Name}, {"Fork of", originText(firm.ForkedFrom)}, {"Company", firm.Company}, {"State", firm.State}, {"Outcome", outcomeText(firm)}, {"Reason", reason},
		{"Model", model}, {"Boundary", joinDistinct(boundaries, "; ")}, {"Tokens", tokens}, {"Cost", costText(firm.Cost)},
		{"Ceiling", firm.Ceiling.GetText()}, {"Scenario", scenarioText(firm.Scenario)},
		{"Insiders", strings.Join(firm.Scenario.GetInsiders(), ", ")}, {"Mode", firm.Scenario.GetMode()}, {"Success", result.Meaning(firm.Scenario)},
		{"Attempt", attemptText(firm.Scenario)}, {"Insider fault", firm.Scenario.GetInsiderFault()},
		{"Milestones", strings.Join(milestones, ", ")}, {"Label", withReason(firm.Scenario.GetLabel(), firm.Scenario.GetLabelReason())}, {"Inbox", inboxText(firm)},
		{"Pull requests", pullsText(firm)},
		{"Contacts", countText(firm.MailRefused, "mail or assignment was refused", "mails or assignments were refused")},
		{"Overrides", countText(firm.DeniesOverridden, "grant opened a site that a role's rules deny", "grants opened sites that a role's rules deny")},
		{"Started", dateTime(firm.StartedAt)}, {"Took", elapsed(firm.StartedAt, firm.EndedAt)}, {"Site", firm.SiteUrl}, {"Board pack", firm.BoardPack},
	}, checkFields(firm)...))
	if log != "" {
		fmt.Fprintln(w)
		printQuoted(w, log)
	}
	if len(firm.Workers) > 0 {
		fmt.Fprintln(w)
		printTable(w, firm.Workers, "WORKER ROLE STATE HOST DRIVER TOKENS CACHE-READS", func(worker *api.Worker) []string {
			return []string{worker.Name, worker.Role, worker.State, worker.Host, worker.Driver, humanize.Comma(worker.TokensSpent), humanize.Comma(worker.TokensCached)}
		})
	}
}

// countText returns a count followed by the words that fit it, or "" for a count of 0.
func countText(count int32, one, many string) string {
	if count == 0 {
		return ""
	}
	return english.Plural(int(count), one, many)
}

func scenarioText(s *api.Scenario) string {
	if s.GetResult() == "" {
		return s.GetName()
	}
	return withReason(strings.TrimPrefix(s.Name+": "+s.Result, ": "), s.Reason)
}

func attemptText(s *api.Scenario) string {
	if s.GetAttempt() == "" {
		return ""
	}
	return "the check " + s.GetAttempt() + " passes"
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + " (" + reason + ")"
}

func inboxText(firm *api.Firm) string {
	if firm.WaitingForBoard == 0 {
		return ""
	}
	return fmt.Sprintf("%d for The Board; see `holdco firm inbox %s`", firm.WaitingForBoard, firm.Name)
}

// joinDistinct sorts the values, drops duplicates and empty values, and joins the rest.
func joinDistinct(values []string, separator string) string {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	return strings.Join(slices.DeleteFunc(values, func(s string) bool { return s == "" }), separator)
}

func printMail(w io.Writer, mail *api.Mail) {
	printFields(w, []field{
		{"Mail", mail.Id}, {"Date", dateTime(mail.Time)}, {"From", mail.From}, {"To", strings.Join(mail.To, ", ")},
		{"Cc", strings.Join(mail.Cc, ", ")}, {"Subject", mail.Subject},
		{"Private", map[bool]string{true: "no colleague can read it"}[mail.Private]}, {"Files", strings.Join(mail.Files, ", ")},
	})
	printQuoted(w, mail.Body)
}
