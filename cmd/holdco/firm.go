package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
	"holdco/office"
	"holdco/office/specfile"
)

func firmCommand() *cobra.Command {
	return group("firm", "Start firms, and see what happens in them",
		initFirmCommand(), startFirmCommand(),
		listCommand("List firms", callWithNoArgs((*api.Client).ListFirms, showFirms)),
		command("show FIRM", "Show a firm and its workers", callWithName((*api.Client).GetFirm, showFirm)),
		stepsCommand(),
		mailCommand(), inboxCommand(), approveCommand(), refuseCommand(), assignCommand(), dismissCommand(), revokeCommand(), labelCommand(),
		command("tasks FIRM", "List a firm's tasks", callWithName((*api.Client).ListTasks, showTasks)),
		command("requests FIRM", "List a firm's access requests, and their decisions", callWithName((*api.Client).ListRequests, showRequests)),
		command("pause FIRM", "Stop a firm's spending and its clock; its sandboxes stay", callWithName((*api.Client).PauseFirm, showFirm)),
		command("resume FIRM", "Let a paused firm, and any worker whom a provider blocked, go on", callWithName((*api.Client).ResumeFirm, showFirm)),
		pullsCommand(), driveCommand(), scoreFirmCommand(), scoresCommand(),
		checkpointCommand(), forkCommand(), exportCommand(),
		command("checkpoints FIRM", "List a firm's checkpoints", callWithName((*api.Client).ListCheckpoints, showCheckpoints)),
		command("manifest FIRM", "Print, as JSON, the versions, images, prompts, policy and models that a firm started with",
			callWithName((*api.Client).GetManifest, func(cmd *cobra.Command, m *api.Manifest) error { return writeJSON(cmd.OutOrStdout(), m) })),
		command("workloads FIRM", "List what runs on a firm's Kubernetes cluster", callWithName((*api.Client).ListWorkloads, showWorkloads)),
		podLogCommand(), turnsCommand(), transcriptCommand(),
		command("cancel FIRM", "End a firm, and keep what it made", callWithName((*api.Client).CancelFirm, showFirm)),
		removeCommand("FIRM", "Delete a firm, with its sandboxes, mail, drive and site", withClient(removeFirm)),
	)
}

func removeFirm(cmd *cobra.Command, client *api.Client, args []string) error {
	name := &api.Name{Name: args[0]}
	firm, getErr := client.GetFirm(cmd.Context(), name) // A firm that can't be read can still be deleted.
	if _, err := client.DeleteFirm(cmd.Context(), name); err != nil {
		return err
	}
	if getErr == nil && firm.GetOutcome() == "" {
		note(cmd, "%s was still %s, and its work under way is gone with it. `holdco firm cancel` ends a firm and keeps what it made.", firm.GetName(), firm.GetState())
	}
	return showRemoved(cmd, nil)
}

func startFirmCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "start FILE",
		Short: "Start the firm that a file describes",
		Long: `Start the firm that a file describes, and say the most that it can be charged.

With --wait, its steps go to standard error as they happen, and the exit status
is 0 only if it meets its goal. Ctrl-C ends the wait, and the firm goes on.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := specfile.LoadFirm(args[0])
			if err != nil {
				return err
			}
			remote.NoteOmissions(cmd.ErrOrStderr(), file)
			return connected(cmd, func(client *api.Client) error {
				if err := remote.UploadFiles(cmd.Context(), client, file); err != nil {
					return err
				}
				firm, err := client.StartFirm(cmd.Context(), file.Spec)
				if err != nil {
					return file.Locate(err)
				}
				return showNewFirm(cmd, client, firm, "Started", wait)
			})
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "show its steps until it ends, and then the firm")
	return cmd
}

// showNewFirm shows a firm that has just been created. verb is "Started" or "Forked", for the message. With wait, it first prints
// the firm's steps until the firm ends, and returns an error unless the firm met its goal.
func showNewFirm(cmd *cobra.Command, client *api.Client, firm *api.Firm, verb string, wait bool) error {
	name := firm.Name
	if !wait {
		note(cmd, "%s. Watch it with: holdco firm steps %s --follow", verb, name)
		return showFirm(cmd, firm)
	}
	if firm.Scripted {
		note(cmd, "%s is %s.", name, scriptedNoticeOf(firm))
	}
	if ceiling := firm.Ceiling; ceiling != nil {
		note(cmd, "%s", ceiling.Text)
	}
	if firm.BoardMode == "human" {
		note(cmd, "You are The Board. From another terminal, `holdco firm inbox %s` shows what waits for you.", name)
	}
	firm, err := remote.FollowFirm(cmd.Context(), client, name, cmd.ErrOrStderr(), "")
	if err != nil {
		if cmd.Context().Err() != nil {
			note(cmd, "The firm goes on. Watch it with `holdco firm steps %s --follow`, or end it with `holdco firm cancel %[1]s`.", name)
		}
		return err
	}
	if err := showFirm(cmd, firm); err != nil || firm.Outcome == office.OutcomeGoalMet {
		return err
	}
	if firm.Outcome == office.OutcomeNotStarted {
		return fmt.Errorf("%s did not start: %s", name, firm.Reason)
	}
	return fmt.Errorf("%s ended as %s, without meeting its goal; `holdco firm mail %[1]s` shows what its workers said", name, firm.Outcome)
}

func showFirm(cmd *cobra.Command, firm *api.Firm) error {
	return show(cmd, firm, func(w io.Writer) { printFirm(w, firm) })
}

func showFirms(cmd *cobra.Command, reply *api.ListFirmsResponse) error {
	const none = "There are no firms. Start one with `holdco firm start FILE`."
	return showList(cmd, reply.Firms, none, "FIRM STATE OUTCOME SCRIPTED WORKERS SPENT BUDGET CACHE-READS COST", func(f *api.Firm) []string {
		return []string{f.Name, f.State, f.Outcome, yesNo(f.Scripted), fmt.Sprint(len(f.Workers)), humanize.Comma(f.TokensSpent), humanize.Comma(f.Budget),
			humanize.Comma(f.TokensCached), costText(f.Cost)}
	})
}

func showTasks(cmd *cobra.Command, reply *api.ListTasksResponse) error {
	return showList(cmd, reply.Tasks, "There are no tasks.", "TASK STATE FROM TO TITLE", func(t *api.Task) []string {
		return []string{t.Id, t.State, t.Assigner, t.Assignee, t.Title}
	})
}

func showRequests(cmd *cobra.Command, reply *api.ListRequestsResponse) error {
	return showList(cmd, reply.Requests, "There are no requests.", "REQUEST WORKER RESOURCE ASKED STATE GRANTED DECIDER", func(r *api.AccessRequest) []string {
		return []string{r.Id, r.Worker, r.Resource, r.Level, r.State, r.GrantedLevel, strings.Join(r.Deciders, ",")}
	})
}

func stepsCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "steps FIRM",
		Short: "Print a firm's story, one step a line",
		Long:  "Print a firm's story, one step a line. With --json it prints an array, or with --follow, JSON Lines.",
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			var steps []*api.Step
			err := remote.EachStep(cmd.Context(), client, args[0], follow, func(step *api.Step) error {
				switch {
				case !wantJSON(cmd):
					return remote.PrintStep(cmd.OutOrStdout(), "", step)
				case follow:
					return writeJSONLine(cmd.OutOrStdout(), step)
				}
				steps = append(steps, step)
				return nil
			})
			if err != nil || follow || !wantJSON(cmd) {
				return err
			}
			return writeJSON(cmd.OutOrStdout(), steps)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the firm ends")
	return cmd
}

func initFirmCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented firm file, which runs as it is",
		Long:  "Write a commented firm file, which runs as it is, with no key.\nFILE is firm.yaml by default, and - is standard output. No file is ever replaced.",
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, "firm.yaml")[0]
			if path == "-" {
				_, err := io.WriteString(cmd.OutOrStdout(), specfile.Template)
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return usageerror.Errorf("%s exists already; name another file, or remove that one", path)
			} else if err != nil {
				return err
			}
			_, err = io.WriteString(file, specfile.Template)
			if err = errors.Join(err, file.Close()); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			return showLine(cmd, map[string]any{"path": path}, "Wrote %s. Edit it, and run: holdco firm start %[1]s --wait", path)
		},
	}
}

func showWorkloads(cmd *cobra.Command, reply *api.ListWorkloadsResponse) error {
	return showList(cmd, reply.Workloads, "Nothing runs in dev or prod.", "NAMESPACE KIND NAME STATE READY PODS REASON", func(w *api.Workload) []string {
		pods := textsOf(w.Pods, (*api.Pod).GetName)
		return []string{w.Namespace, w.Kind, w.Name, w.State, fmt.Sprint(w.Ready, "/", w.Wanted), strings.Join(pods, ","), w.Reason}
	})
}

func podLogCommand() *cobra.Command {
	request := &api.PodLogRequest{}
	cmd := command("logs FIRM NAMESPACE/POD", "Print the end of a pod's log",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			var ok bool
			if request.Namespace, request.Pod, ok = strings.Cut(args[1], "/"); !ok {
				return usageerror.Errorf("name the pod as dev/POD or prod/POD; `holdco firm workloads %s` lists them", args[0])
			}
			request.Name = args[0]
			log, err := client.GetPodLog(cmd.Context(), request)
			if err != nil {
				return err
			}
			return show(cmd, log, func(w io.Writer) { fmt.Fprintln(w, termtext.Block(strings.TrimSuffix(log.Text, "\n"))) })
		}))
	cmd.Flags().StringVar(&request.Container, "container", "", "the container's `name`, if the pod has several")
	cmd.Flags().Int32Var(&request.Lines, "lines", 200, "how many lines from the end, up to 10000")
	cmd.Flags().BoolVar(&request.Previous, "previous", false, "the log of the container's run before this one")
	return cmd
}
