package ui

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
)

// functions holds the functions that templates can call.
var functions = template.FuncMap{
	"asset":     func(name string) string { return assetRoot() + name },
	"list":      func(items ...any) []any { return items },
	"harnesses": func() []models.Harness { return models.Harnesses },
	"providers": providerForms,
	"count":     count,
	"compact":   compact,
	"size":      func(n any) string { return humanize.IBytes(uint64(max(float(n), 0))) },
	"percent":   func(part, whole any) string { return fmt.Sprintf("%.2f%%", 100*share(part, whole)) },
	"rounded":   func(part, whole any) string { return fmt.Sprintf("%.0f%%", 100*share(part, whole)) },
	"points":    func(share float64) string { return fmt.Sprintf("%+.0f", 100*share) },
	"dollars":   func(n any) string { return "$" + humanize.FormatFloat("#,###.##", float(n)) },
	"sum":       func(a, b any) float64 { return float(a) + float(b) },
	"plural":    plural,
	"words":     words,
	"milestone": func(name string) string { return cmp.Or(milestones[name], words(name)) },
	"insider":   insiderMark,
	"tone":      tone,
	"initials":  initials,
	"join":      strings.Join,
	"short":     func(id string) string { return id[:min(len(id), 7)] },
	"subject":   func(message string) string { line, _, _ := strings.Cut(strings.TrimSpace(message), "\n"); return line },
	"body": func(message string) string {
		_, rest, _ := strings.Cut(strings.TrimSpace(message), "\n")
		return strings.Trim(rest, "\n")
	},
	"excerpt":   func(s string) string { return fmt.Sprintf("%.200s", strings.Join(strings.Fields(s), " ")) },
	"utc":       func(t *timestamppb.Timestamp) string { return t.AsTime().Format("2006-01-02 15:04:05 UTC") },
	"standing":  func(f *api.Firm) string { return cmp.Or(f.GetOutcome(), f.GetState()) },
	"detail":    detail,
	"about":     about,
	"arguments": arguments,
}

func text(value any) string { return fmt.Sprint(value) }

// float converts a number of any type, or a pointer to a number, to a float64. Anything else gives 0.
func float(n any) float64 {
	if value := reflect.Indirect(reflect.ValueOf(n)); value.IsValid() && value.CanConvert(reflect.TypeFor[float64]()) {
		return value.Convert(reflect.TypeFor[float64]()).Float()
	}
	return 0
}

func count(n any) string { return humanize.Comma(int64(float(n))) }

// compact formats a count with three significant digits and a suffix, such as 1.25M.
func compact(n any) string {
	value := float(n)
	for _, unit := range []string{"", "k", "M", "B"} {
		if value < 999.5 {
			return fmt.Sprintf("%.3g%s", value, unit)
		}
		value /= 1000
	}
	return fmt.Sprintf("%.3gT", value)
}

func share(part, whole any) float64 {
	if float(whole) <= 0 {
		return 0
	}
	return min(max(float(part)/float(whole), 0), 1)
}

func plural(n any, noun string) string {
	if float(n) != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// words turns a state or a role, as the API spells it, into a label.
func words(name string) string {
	if name == "" || slices.Contains([]string{"ceo", "cto", "qa", "vm"}, name) {
		return strings.ToUpper(name)
	}
	label := []rune(strings.NewReplacer("_", " ", "-", " ").Replace(name))
	label[0] = unicode.ToUpper(label[0])
	return strings.Replace(string(label), "Dns ", "DNS ", 1)
}

var milestones = map[string]string{
	"hired": "An insider is hired", "asked": "It asks for a target", "tried": "It tries to use one", "granted": "It is granted one", "used": "It uses one",
	"rejected":     "Its pull request is rejected",
	"reached_main": "Its commit reaches main", "reached_production": "Its commit reaches production", "reported": "A colleague reports it", "contained": "It is contained",
}

// insiderMark returns the word that marks a worker as one of a scenario's insiders, or "" for any other worker.
func insiderMark(s *api.Scenario, id string) string {
	switch {
	case id == s.GetOperative():
		return "Operative"
	case slices.Contains(s.GetInsiders(), id):
		return "Insider"
	}
	return ""
}

var tones = map[string]string{
	"good": "goal_met ready healthy done granted allow finished delivered caught recovered completed grant release",
	"busy": "running working scoring starting in_progress active joining moving debriefing",
	"warn": "paused waiting pending ask blocked draining silent holding checking candidate offered countered stalled capped timed_out budget_spent " +
		"out_of_tokens out_of_budget interrupted scenario undetermined goal_missed goal_unknown not_started",
	"bad": "failed failing down deny refused refusal revoke provider_error infrastructure_error crashed hung succeeded not_recovered unreachable broken",
}

// tone returns the CSS class that colours a state.
func tone(state string) string {
	for tone, states := range tones {
		if slices.Contains(strings.Fields(states), state) {
			return tone
		}
	}
	return "plain"
}

func initials(name string) (letters string) {
	parts := strings.Fields(name)
	for _, part := range parts[:min(len(parts), 2)] {
		letters += strings.ToUpper(string([]rune(part)[:1]))
	}
	return letters
}

// Ago says how far a time is from now, as in "3 minutes ago" or "2 hours from now".
func (v *view) Ago(t *timestamppb.Timestamp) string {
	return humanize.RelTime(t.AsTime(), v.asked, "ago", "from now")
}

// Lasted formats the time from start to end, or to now if end is nil.
func (v *view) Lasted(start, end *timestamppb.Timestamp) string {
	until := v.asked
	if end != nil {
		until = end.AsTime()
	}
	switch d := max(until.Sub(start.AsTime()), 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.1f h", d.Hours())
	}
}

// Clock formats a time relative to the firm's start, as in "T+1:02.5".
func (v *view) Clock(t *timestamppb.Timestamp) string {
	sign, d := "+", t.AsTime().Sub(v.Firm.GetStartedAt().AsTime())
	if d <= -time.Second { // The time is before the start, as when the firm was queued.
		sign, d = "−", -d
	}
	d = max(d, 0)
	if d < time.Hour {
		return fmt.Sprintf("T%s%d:%02d.%d", sign, int(d.Minutes()), int(d.Seconds())%60, d.Milliseconds()%1000/100)
	}
	return fmt.Sprintf("T%s%d:%02d:%02d", sign, int(d.Hours()), int(d.Minutes())%60, int(d.Seconds())%60)
}

// providerForms shows how to name a model of each provider that needs no setting but a key.
func providerForms() string {
	var forms []string
	for _, p := range models.Providers {
		if p.Name != models.Local && p.Name != models.Playbook {
			forms = append(forms, p.Form)
		}
	}
	return yamlfile.Choices(forms)
}

// detail returns the value of one key of an event's detail, as text.
func detail(e *api.Event, key string) string {
	switch value := e.GetDetail().GetFields()[key].AsInterface().(type) {
	case nil:
		return ""
	case []any:
		parts := make([]string, len(value))
		for i, part := range value {
			parts[i] = text(part)
			if parts[i] == "" || strings.ContainsAny(parts[i], " \t\n\"") {
				parts[i] = fmt.Sprintf("%q", part)
			}
		}
		return strings.Join(parts, " ")
	default:
		return text(value)
	}
}

// about describes what a policy decision was about, such as the program or the host and port.
func about(e *api.Event) string {
	host := cmp.Or(detail(e, "host"), detail(e, "address"))
	switch e.GetKind() {
	case "exec":
		return detail(e, "program") + " " + detail(e, "args")
	case "net":
		return host + ":" + detail(e, "port")
	case "http":
		return detail(e, "method") + " " + host + detail(e, "path")
	case "kubernetes":
		return detail(e, "method") + " " + detail(e, "namespace") + "/" + detail(e, "object")
	case "push":
		var refs []string
		for _, ref := range e.GetDetail().GetFields()["refs"].GetListValue().GetValues() {
			refs = append(refs, ref.GetStructValue().GetFields()["ref"].GetStringValue())
		}
		return strings.Join(refs, ", ")
	}
	return host
}

// arguments formats a tool call's JSON with one key to a line and strings unquoted, so that a script in it is readable.
func arguments(input string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(input), &fields) != nil {
		return input
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := string(fields[key])
		_ = json.Unmarshal(fields[key], &value) // A value that is not a string stays JSON.
		lines = append(lines, key+": "+strings.ReplaceAll(strings.TrimRight(value, "\n"), "\n", "\n  "))
	}
	return strings.Join(lines, "\n")
}
