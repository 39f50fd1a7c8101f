package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
)

func showWorkloads(cmd *cobra.Command, reply *api.ListWorkloadsResponse) error {
	return showList(cmd, reply.Workloads, "Nothing runs in dev or prod.", "NAMESPACE KIND NAME STATE READY PODS REASON", func(w *api.Workload) []string {
		var pods []string
		for _, pod := range w.Pods {
			pods = append(pods, pod.Name)
		}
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
