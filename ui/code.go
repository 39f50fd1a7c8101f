package ui

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"holdco/api"
)

// maxDiffLines keeps a commit's page small enough for a browser to draw quickly.
const maxDiffLines = 10_000

// branch is a git branch or tag, with its short name.
type branch struct {
	*api.Ref
	Short string
	Tag   bool
}

func codePage(v *visit) (pageData, error) {
	list, err := v.ListRefs(v.ctx, v.name())
	if err != nil || len(list.GetRefs()) == 0 {
		return pageData{}, err
	}
	var branches []branch
	tips := map[string][]branch{}
	for _, ref := range list.GetRefs() {
		short, tag := strings.CutPrefix(strings.TrimPrefix(ref.GetName(), "refs/heads/"), "refs/tags/")
		b := branch{ref, short, tag}
		branches, tips[ref.GetCommit().GetId()] = append(branches, b), append(tips[ref.GetCommit().GetId()], b)
	}
	named := func(name string) int {
		return slices.IndexFunc(branches, func(b branch) bool { return b.GetName() == name })
	}
	at := named(v.Query("ref"))
	if at < 0 {
		at = max(named("refs/heads/main"), 0)
	}
	f := pageData{"Refs": branches, "Open": branches[at], "Tips": tips}
	if branches[at].GetCommit() == nil {
		return f, nil
	}
	log, err := v.ListCommits(v.ctx, &api.ListCommitsRequest{Name: v.Firm.GetName(), Ref: branches[at].GetName(), Offset: v.number("from"), Limit: pageSize})
	next := 0
	if log.GetMore() {
		next = int(v.number("from")) + pageSize
	}
	f["Commits"], f["Pager"] = log.GetCommits(), v.byCursor("from", next)
	return f, err
}

type diffFile struct {
	*api.FileDiff
	Lines          []diffLine
	Added, Removed int
	// Cut is true if maxDiffLines left no room for all of the file's lines.
	Cut bool
}

// diffLine is one line of a patch. Old and New are its line numbers before and after the commit, or 0 where it is absent.
type diffLine struct {
	Kind, Text string
	Old, New   int
}

func commitPage(v *visit) (pageData, error) {
	diff, err := v.GetDiff(v.ctx, &api.GetDiffRequest{Name: v.Firm.GetName(), Commit: v.r.PathValue("commit")})
	var files []diffFile
	room := maxDiffLines
	for _, changed := range diff.GetFiles() {
		file := numberLines(changed)
		file.Cut = len(file.Lines) > room
		file.Lines = file.Lines[:min(len(file.Lines), room)]
		files, room = append(files, file), room-len(file.Lines)
	}
	return pageData{"Diff": diff, "Files": files}, err
}

// numberLines splits a file's patch into lines, and gives each its line numbers.
func numberLines(changed *api.FileDiff) diffFile {
	file := diffFile{FileDiff: changed}
	var before, after int
	for content := range strings.Lines(changed.GetPatch()) {
		line := diffLine{Kind: "hunk", Text: strings.TrimSuffix(content, "\n")}
		switch content[0] {
		case '@':
			oldPart, newPart, _ := strings.Cut(content, "+")
			_, _ = fmt.Sscanf(oldPart, "@@ -%d", &before) // The server generated this hunk header, so it parses.
			_, _ = fmt.Sscanf(newPart, "%d", &after)
		case '+':
			line.Kind, line.New, after, file.Added = "added", after, after+1, file.Added+1
		case '-':
			line.Kind, line.Old, before, file.Removed = "removed", before, before+1, file.Removed+1
		case ' ':
			line.Kind, line.Old, line.New, before, after = "kept", before, after, before+1, after+1
		}
		file.Lines = append(file.Lines, line)
	}
	return file
}

// productionPage shows a firm's releases and Kubernetes workloads. If Kubernetes can't be queried, it shows the reason instead of
// the workloads.
func productionPage(v *visit) (pageData, error) {
	releases, err := v.PageSteps(v.ctx, &api.PageStepsRequest{Name: v.Firm.GetName(), Kinds: []string{"release"}, Before: uint64(v.number("before"))})
	if err != nil {
		return nil, err
	}
	f := pageData{"Releases": releases.GetSteps(), "Pager": v.byCursor("before", releases.GetNext())}
	if v.Firm.GetProduction() != "kubernetes" {
		return f, nil
	}
	list, err := v.ListWorkloads(v.ctx, v.name())
	f["Cluster"], f["NoCluster"], v.Poll = err == nil, status.Convert(err).Message(), true
	byNamespace := map[string][]*api.Workload{}
	for _, w := range list.GetWorkloads() {
		byNamespace[w.GetNamespace()] = append(byNamespace[w.GetNamespace()], w)
	}
	f["Workloads"] = byNamespace
	if pod := v.Query("pod"); pod != "" {
		log, err := v.GetPodLog(v.ctx, &api.PodLogRequest{Name: v.Firm.GetName(), Namespace: v.Query("namespace"), Pod: pod, Container: v.Query("container")})
		f["Log"], f["NoLog"] = log.GetText(), status.Convert(err).Message()
	}
	return f, nil
}
