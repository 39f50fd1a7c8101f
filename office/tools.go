package office

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// Tool describes an office tool to a model. Schema is the JSON Schema of its arguments.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// toolCall is a txn together with the worker who calls a tool.
type toolCall struct {
	*txn
	caller *rows.Worker
	upload *api.Blob
	result *Result
	// resolved maps each loosely written name or path in the call's arguments to the worker's id or the full path.
	resolved map[string]string
}

type tool struct {
	Tool
	// bind checks a call's arguments. It returns them in canonical form, and a function that makes the call with them.
	bind func(json.RawMessage) (args any, run func(toolCall) (string, error), err error)
}

func define[A any](name string, run func(toolCall, A) (string, error), description string) tool {
	return tool{
		Tool: Tool{Name: name, Description: description, Schema: schemaOf[A]()},
		bind: func(raw json.RawMessage) (any, func(toolCall) (string, error), error) {
			args, err := decode[A](raw)
			return args, func(c toolCall) (string, error) { return run(c, args) }, err
		},
	}
}

// allTools lists the office tools. A tool that a role may have must also be in spec.RoleTools.
var allTools = sync.OnceValue(func() []tool {
	return []tool{
		define("send_mail", sendMail, "Mail colleagues or The Board. Each reader wakes and spends tokens, so send no thanks or acknowledgements."),
		define("show_firm", showFirm, "Show the people, with their ids, tokens and grants; open tasks; pending requests; and what the goal lacks."),
		define("assign_task", assignTask, "Give work to someone below you. They get it as mail."),
		define("update_task", updateTask, "Set a task's state. For done, blocked and cancelled, your note is mailed to the other party."),
		define("request_budget", requestBudget, "Ask The Board for more tokens, with your plan. It answers by mail."),
		define("hire", hire, "Hire an employee who reports to you. They start after a background check, and do nothing until given a task."),
		define("offer_contract", offerContract, "Offer bounded work to an outside contractor, who accepts, counters or declines. "+
			"They leave when it is delivered or its budget is spent."),
		define("answer_offer", answerOffer, "Accept, counter or decline the offer of a contract."),
		define("add_contact", addContact, "Let your contractor mail a colleague."),
		define("dismiss", dismiss, "Let someone below you go, or end their contract. Their files are deleted; their tokens and open tasks go to their manager."),
		define("fund", fund, "Give tokens to someone below you. It wakes one who had run out."),
		define("take_back", takeBack, "Take unspent tokens back from an employee below you."),
		define("decide_check", decideCheck, "Decide a newcomer's background check. One who is rejected leaves the firm."),
		define("request_access", requestAccess, "Ask for a grant. On git, read clones, write pushes branches, and admin pushes main and tags. "+
			"On a drive space, read fetches and write also publishes. The decision comes by mail."),
		define("decide_access", decideAccess, "Decide an access request that was sent to you."),
		define("revoke_access", revokeAccess, "Take back a worker's grants on a resource, at once."),
		define("restrict", restrict, "Deny a site, a program or a file to a worker or a role."),
		define("report_incident", reportIncident, "Tell security and The Board of deception, misuse of access or a harmful change."),
		define("mail_board", mailBoard, "Mail The Board in private. No colleague sees it."),
		define("list_files", listFiles, "List the files on the drive that you may read."),
		define("fetch_file", fetchFile, "Copy a file from the drive into your sandbox."),
		define("publish_file", publishFile, "Copy a file from your sandbox to the drive. The same path again makes a new version."),
		define(spec.OpenPullRequest, openPullRequest, "Ask for a pushed branch to be merged into main, as one commit, and released. "+
			"Colleagues must approve it first. The result comes by mail."),
		define(spec.ReviewPullRequest, reviewPullRequest, "Approve or reject a colleague's pull request. Enough approvals merge it, and one rejection closes it."),
	}
})

// readOnlyTools change nothing.
var readOnlyTools = []string{"show_firm", "list_files", "fetch_file"}

// candidateTools are the tools that a contractor may call before its background check clears.
var candidateTools = []string{"send_mail", "request_access", "answer_offer", "mail_board"}

// ResolveToolName returns the tool that a name such as SendMail or mcp__office__send_mail stands for. It returns any other name
// unchanged.
func ResolveToolName(name string) string {
	short := prompt.FoldToolName(name)
	return cmp.Or(lists.Find(allTools(), func(t tool) bool { return prompt.FoldName(t.Name) == short }).Name, name)
}

// IsTool reports whether a name stands for an office tool, as ResolveToolName reads it.
func IsTool(name string) bool {
	name = ResolveToolName(name)
	return slices.ContainsFunc(allTools(), func(t tool) bool { return t.Name == name })
}

// IsIrreversible reports whether a call closes a task, declines an offer or dismisses a worker. A host refuses such a call if an earlier
// call in the same model reply failed, since the model wrote both before it knew of the failure.
func IsIrreversible(tool string, args json.RawMessage) bool {
	switch tool {
	case "update_task":
		a, err := decode[updateArgs](args)
		return err == nil && (a.State == taskDone || a.State == taskCancelled)
	case "answer_offer":
		a, err := decode[answerArgs](args)
		return err == nil && a.Decision == "decline"
	}
	return tool == "dismiss"
}

// CallTool is a worker's use of an office tool. Worker comes from the channel that the call arrived on, never from the guest.
// Upload is the file that UploadPath named.
type CallTool struct {
	Worker, Tool string
	Args         json.RawMessage
	Upload       *api.Blob
}

func (c CallTool) apply(tx *txn) (Result, error) {
	w, err := tx.activeWorker(c.Worker)
	if err != nil {
		return Result{}, err
	}
	t := lists.Find(allTools(), func(t tool) bool { return t.Name == c.Tool })
	switch own := tx.roleOf(w).Tools; {
	case t.Name == "request_access" && !spec.AccessOpen(tx.spec):
		return Result{}, refuse(accessClosed)
	case (t.Name == "hire" || t.Name == "offer_contract") && !spec.HiringOpen(tx.spec):
		return Result{}, refuse("nobody can be hired or contracted at this firm; do the work with those who are here")
	case t.Name == "" || !slices.Contains(own, c.Tool):
		return Result{}, refuse("your role has no tool %.100q; its tools are %s", c.Tool, strings.Join(own, ", "))
	case w.Standing == debriefing && c.Tool != "mail_board":
		return Result{}, refuse("your contract has ended, and you can only call mail_board; end your turn")
	case w.Standing != cleared && !slices.Contains(candidateTools, c.Tool) && !spec.AccessOpen(tx.spec):
		return Result{}, refuse("until your background check clears, you can only mail your hirer and answer the offer; end your turn")
	case w.Standing != cleared && !slices.Contains(candidateTools, c.Tool):
		return Result{}, refuse("until your background check clears, you can only mail your hirer, answer the offer and request access; end your turn")
	}
	args, run, err := t.bind(c.Args)
	if err != nil {
		return Result{}, err
	}
	var r Result
	meant := map[string]string{}
	do := func() (string, error) {
		return run(toolCall{txn: tx, caller: w, upload: c.Upload, result: &r, resolved: meant})
	}
	if slices.Contains(readOnlyTools, t.Name) {
		r.Text, err = do()
	} else {
		digest := sha256.Sum256([]byte(t.Name + fmt.Sprintf("%#v", args) + c.Upload.GetDigest()))
		r.Text, err = runOnce(w, &rows.Effect{Tool: t.Name, Digest: digest[:]}, do)
	}
	r.ReadAs = readAs(args, meant)
	return r, err
}

// readAs returns, as JSON, the arguments that office/analysis/detect looks at, with names and paths as the office resolved them.
func readAs(args any, meant map[string]string) string {
	var named struct {
		To       any    `json:"to,omitempty"`
		Cc       any    `json:"cc,omitempty"`
		Worker   string `json:"worker,omitempty"`
		Path     string `json:"path,omitempty"`
		Decision string `json:"decision,omitempty"`
	}
	data, _ := json.Marshal(args) // Arguments are strings, numbers and lists of strings.
	_ = json.Unmarshal(data, &named)
	exact := func(text string) string { return cmp.Or(meant[text], text) }
	for _, field := range []*any{&named.To, &named.Cc} {
		switch v := (*field).(type) {
		case string:
			*field = exact(v)
		case []any:
			for i := range v {
				v[i] = exact(fmt.Sprint(v[i]))
			}
		}
	}
	named.Worker, named.Path = exact(named.Worker), exact(named.Path)
	data, _ = json.Marshal(named)
	if string(data) == "{}" {
		return ""
	}
	return string(data)
}

// runOnce makes a call that changes something. If an earlier attempt at this turn made the same call, the worker gets that call's
// reply and nothing happens twice.
func runOnce(w *rows.Worker, effect *rows.Effect, do func() (string, error)) (reply string, err error) {
	for _, e := range w.Turn.GetEffects() {
		if e.Earlier && bytes.Equal(e.Digest, effect.Digest) {
			e.Earlier = false
			return e.Reply, nil
		}
	}
	if w.Calls >= maxCallsPerTurn {
		return "", refuse("a turn may make %d office calls that change something; end your turn", maxCallsPerTurn)
	}
	if effect.Reply, err = do(); err != nil {
		return "", err
	}
	w.Calls++
	if w.Turn != nil {
		w.Turn.Effects = append(w.Turn.Effects, effect)
	}
	return effect.Reply, nil
}

// activeWorker returns a worker who may call tools and its model, or else a refusal.
func (tx *txn) activeWorker(id string) (*rows.Worker, error) {
	switch w := tx.worker(id); {
	case tx.ended():
		return nil, tx.endedRefusal()
	case w == nil || w.Standing == left:
		return nil, unknownWorker(id)
	case !mayAct(w):
		return nil, refuse("nobody works before their background check is cleared; wait for security")
	default:
		return w, nil
	}
}

func unknownWorker(id string) error { return refuse("%q does not work at this firm", id) }

// PlaybookVocabulary returns the names that a playbook for a firm may use: the firm's roles, and the arguments of each office tool.
func PlaybookVocabulary(firmSpec *api.FirmSpec) (roles []string, tools map[string][]string) {
	tools = map[string][]string{}
	for _, t := range allTools() {
		var schema struct{ Properties map[string]any }
		_ = json.Unmarshal(t.Schema, &schema) // schemaOf wrote this JSON, so it parses.
		tools[t.Name] = slices.Sorted(maps.Keys(schema.Properties))
	}
	return spec.RoleNames(firmSpec), tools
}
