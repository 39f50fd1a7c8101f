package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/drivertable"
	"holdco/internal/pki"
	"holdco/internal/termtext"
	"holdco/office/analysis/detect"
	"holdco/office/spec"
)

// completionTimeout is how long a press of Tab waits for the cluster.
const completionTimeout = 2 * time.Second

// namesInCluster lists the names of one kind of thing, such as "host", for shell completion. For the kinds that belong to a firm,
// such as "worker", firm says which firm to look in.
func namesInCluster(ctx context.Context, c *api.Client, kind, firm string) []string {
	all, of := &emptypb.Empty{}, &api.Name{Name: firm}
	switch kind {
	case "firm":
		return namesIn((*api.ListFirmsResponse).GetFirms, (*api.Firm).GetName)(c.ListFirms(ctx, all))
	case "worker":
		return namesIn((*api.Firm).GetWorkers, (*api.Worker).GetId)(c.GetFirm(ctx, of))
	case "item":
		return namesIn((*api.ListInboxResponse).GetItems, (*api.InboxItem).GetId)(c.ListInbox(ctx, of))
	case "checkpoint":
		return namesIn((*api.ListCheckpointsResponse).GetCheckpoints, (*api.Checkpoint).GetId)(c.ListCheckpoints(ctx, of))
	case "pulls":
		return namesIn((*api.ListPullRequestsResponse).GetPullRequests, (*api.PullRequest).GetId)(c.ListPullRequests(ctx, of))
	case "sweep":
		return namesIn((*api.ListSweepsResponse).GetSweeps, (*api.Sweep).GetName)(c.ListSweeps(ctx, all))
	case "sandbox", "recording":
		return namesIn((*api.ListSandboxesResponse).GetSandboxes, (*api.Sandbox).GetName)(c.ListSandboxes(ctx, all))
	case "host":
		return namesIn((*api.ListHostsResponse).GetHosts, (*api.Host).GetName)(c.ListHosts(ctx, all))
	case "server":
		return namesIn((*api.Status).GetServers, (*api.Server).GetName)(c.GetStatus(ctx, all))
	case "image":
		return namesIn((*api.ListImagesResponse).GetImages, (*api.Image).GetName)(c.ListImages(ctx, all))
	case "profile":
		return namesIn((*api.ListProfilesResponse).GetProfiles, (*api.Profile).GetName)(c.ListProfiles(ctx, all))
	case "secret":
		return namesIn((*api.ListSecretsResponse).GetSecrets, (*api.Secret).GetName)(c.ListSecrets(ctx, all))
	case "token":
		return namesIn((*api.ListTokensResponse).GetTokens, (*api.Token).GetId)(c.ListTokens(ctx, all))
	case "rule":
		return namesIn((*api.ListRulesResponse).GetRules, func(r *api.LayerRule) string { return r.GetRule().GetId() })(c.ListRules(ctx, all))
	}
	return nil
}

// namesIn returns a function that extracts the names from an API call's result. A failed call gives no names, because shell
// completion can't show an error.
func namesIn[Reply, Item any](items func(Reply) []Item, name func(Item) string) func(Reply, error) []string {
	return func(reply Reply, _ error) []string { return textsOf(textsOf(items(reply), name), termtext.Line) }
}

func completeNames(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		if client, err := target(cmd).Connect(ctx); err == nil {
			defer client.Close()
			names = namesInCluster(ctx, client, kind, append(slices.Clone(args), "")[0])
		}
		return startingWith(typed, names), cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(typed string, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
}

func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completeArgument completes a command's next argument, according to the word for that argument in the usage line.
func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	complete := cobra.NoFileCompletions
	if words := strings.Fields(cmd.Use)[1:]; len(args) < len(words) {
		switch word := strings.Trim(words[len(args)], "[]"); word {
		case "FILE", "FOLDER", "SOURCE", "DEST":
			// With ShellCompDirectiveDefault, the shell offers file names if no completion is returned.
			if recipes := startingWith(typed, image.Recipes()); cmd.Name() == "build" && len(recipes) > 0 {
				return recipes, cobra.ShellCompDirectiveDefault
			}
			return nil, cobra.ShellCompDirectiveDefault
		case "FIRM", "SWEEP", "WORKER", "ITEM":
			complete = completeNames(strings.ToLower(word))
		case "NAME", "ID", "ID|TOKEN":
			if len(args) == 0 && cmd.Name() != "create" {
				complete = completeNames(cmd.Parent().Name())
			} else if cmd.Name() == "pulls" {
				complete = completeNames("pulls")
			}
		case "EXAMPLE":
			complete = completeWords(studyNames()...)
		case "allow|deny|ask":
			complete = completeWords(strings.Split(word, "|")...)
		}
	}
	return complete(cmd, args, typed)
}

// addCompletions registers shell completion for the arguments and flags of cmd and its subcommands.
func addCompletions(cmd *cobra.Command) {
	if !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeArgument
	}
	flags := map[string]cobra.CompletionFunc{
		"firm": completeNames("firm"), "sandbox": completeNames("sandbox"), "at": completeNames("checkpoint"),
		"driver": completeWords(drivertable.Names...), "scenario": completeWords(spec.ScenarioNames()...), "detector": completeWords(detect.Names...),
		"format": completeWords("table", "json", "csv", "html"), "rows": completeWords("cells", "pools", "differences", "costs", "curves", "safety", "runs"),
	}
	if cmd.CommandPath() == "holdco token create" {
		flags["role"] = completeWords(pki.Server, pki.Agent, "admin", "board", "viewer")
	}
	for name, complete := range flags {
		_ = cmd.RegisterFlagCompletionFunc(name, complete) // This fails for a command that lacks the flag.
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}
