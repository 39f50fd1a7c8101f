package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/usageerror"
	"holdco/policy"
)

func ruleCommand() *cobra.Command {
	return group("rule", "Change what running sandboxes may do",
		withLayerFlags(addRuleCommand()),
		withLayerFlags(listCommand("List the rules that were added, of every layer or of one", withClient(listRules))),
		withLayerFlags(removeCommand("ID", "Remove a rule, and wait until that is in force", withClient(removeRule))),
	)
}

// withLayerFlags adds the flags that pick a layer of rules.
func withLayerFlags(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.Bool("final", false, "the layer that comes before all others")
	flags.String("sandbox", "", "the layer of the sandbox of this `name`")
	flags.String("role", "", "the layer of this `role`")
	flags.Bool("global", false, "the layer that comes after all others")
	cmd.MarkFlagsMutuallyExclusive("final", "sandbox", "role", "global")
	return cmd
}

// chosenLayer returns the layer that the flags of withLayerFlags pick, or "" if none is set. Each flag has its layer's name.
func chosenLayer(cmd *cobra.Command) (layer, target string) {
	for _, layer := range []string{"final", "sandbox", "role", "global"} {
		on, _ := cmd.Flags().GetBool(layer) // Each flag is a bool or a string, so one of these two calls fails.
		if target, _ := cmd.Flags().GetString(layer); on || target != "" {
			return layer, target
		}
	}
	return "", ""
}

func addRuleCommand() *cobra.Command {
	var fromFlags policy.RuleFile
	var ttl duration
	cmd := &cobra.Command{
		Use:   "add allow|deny|ask",
		Short: "Put a rule first in a layer, and wait until it is in force",
		Args:  takes("an action (allow, deny or ask)"),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		fromFlags.Action = args[0]
		request := &api.LayerRule{Rule: fromFlags.Rule()}
		request.Layer, request.Target = chosenLayer(cmd)
		if request.Layer == "" {
			return usageerror.Errorf("the rule has no layer; pass --final, --sandbox NAME, --role ROLE or --global")
		}
		if fromFlags.Net+fromFlags.Exec+fromFlags.FS == "" {
			return usageerror.Errorf("the rule matches nothing; pass --net HOST[:PORT], --exec PROGRAM or --fs PATH")
		}
		if err := policy.CheckRule(request.Rule); err != nil {
			return usageerror.Errorf("%w", err)
		}
		return connected(cmd, func(client *api.Client) error {
			if ttl > 0 { // The expiry is in the cluster's time, not this machine's.
				offset := client.ClockOffset(cmd.Context())
				request.Rule.ExpiresAt = timestamppb.New(time.Now().Add(time.Duration(ttl) - offset))
			}
			added, err := client.AddRule(cmd.Context(), request)
			if err != nil {
				return err
			}
			if fromFlags.FS != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "A file rule holds in the sandboxes that start from now on. Those that are running keep the ones that they started with.")
			}
			return showLine(cmd, added, "Added rule %s (%s): %s", added.Rule.GetId(), layerName(added), policy.Describe(added.Rule))
		})
	}
	flags := cmd.Flags()
	flags.StringVar(&fromFlags.Net, "net", "", "match traffic to `HOST[:PORT]`")
	flags.StringSliceVar(&fromFlags.Methods, "method", nil, "with --net, only this HTTP `method` (may be repeated)")
	flags.StringArrayVar(&fromFlags.Paths, "path", nil, "with --net, only URL paths that fit this `pattern` (may be repeated)")
	flags.StringVar(&fromFlags.Exec, "exec", "", "match starts of this `program`: a base name, or a glob on its full path")
	flags.StringVar(&fromFlags.Args, "args", "", "with --exec, only if this regular `expression` is found in the arguments")
	flags.StringVar(&fromFlags.FS, "fs", "", "match this `path` and all below it, in sandboxes that start later")
	flags.StringVar(&fromFlags.Access, "access", "", "with --fs, only this `kind` of access, which can be write")
	flags.StringVar(&fromFlags.Reason, "reason", "", "the `text` that goes with its decisions")
	flags.Var(&ttl, "ttl", "how long it lasts (default until it is removed)")
	return cmd
}

func listRules(cmd *cobra.Command, client *api.Client, _ []string) error {
	rules, err := chosenRules(cmd, client)
	if err != nil {
		return err
	}
	return showList(cmd, rules, "There are no such rules.", "ID LAYER RULE EXPIRES REASON", func(r *api.LayerRule) []string {
		return []string{r.Rule.GetId(), layerName(r), policy.Describe(r.Rule), dateTime(r.Rule.GetExpiresAt()), r.Rule.GetReason()}
	})
}

// chosenRules returns the rules of the layer that the flags pick, or else of all layers.
func chosenRules(cmd *cobra.Command, client *api.Client) ([]*api.LayerRule, error) {
	layer, target := chosenLayer(cmd)
	reply, err := client.ListRules(cmd.Context(), &emptypb.Empty{})
	return slices.DeleteFunc(reply.GetRules(), func(r *api.LayerRule) bool { return layer != "" && (r.Layer != layer || r.Target != target) }), err
}

// removeRule needs no layer flag, since a rule's id is unique. If a layer is given, the rule must be in that layer.
func removeRule(cmd *cobra.Command, client *api.Client, args []string) error {
	rules, err := chosenRules(cmd, client)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(rules, func(r *api.LayerRule) bool { return r.Rule.GetId() == args[0] })
	if layer, _ := chosenLayer(cmd); i < 0 && layer != "" {
		return fmt.Errorf("that layer has no rule with the id %.80q; `holdco rule list` shows each rule's layer", args[0])
	}
	if _, err := client.DeleteRule(cmd.Context(), &api.Name{Name: args[0]}); err != nil {
		return err
	}
	if i >= 0 {
		note(cmd, "The rule was `%s`, in the layer %s.", policy.Describe(rules[i].Rule), layerName(rules[i]))
	}
	return showRemoved(cmd, nil)
}

func layerName(r *api.LayerRule) string { return strings.TrimSpace(r.Layer + " " + r.Target) }
