package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"holdco/api"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/usageerror"
	"holdco/office/client/modelcheck"
	"holdco/office/specfile"
)

// maxParallelProbes is how many models are tried at the same time. Each needs a small firm.
const maxParallelProbes = 4

func modelCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check FILE",
		Short: "Try each model that a firm file names, with one small request",
		Long: `Try each model that a firm file names, with one small request.

Each distinct setting of its roles gets a sandbox, its harness and its tools, and
is asked to call one. That finds a bad key, a refused parameter, a model that
can't call tools, and a short context. Each model that judges a check is asked for
a score. The provider charges for these requests.
The exit status is 0 only if every verdict is ok.`,
	}
	timeout := check.Flags().Duration("timeout", 10*time.Minute, "how long to wait for each reply")
	check.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return usageerror.Errorf("--timeout must be above zero, such as 10m")
		}
		file, err := specfile.LoadFirm(args[0])
		if err != nil {
			return err
		}
		return connected(cmd, func(client *api.Client) error {
			return checkModels(cmd, client, modelcheck.Probes(file.Spec), *timeout)
		})
	}
	return group("model", "Try a firm's models before paying for the firm", check)
}

func checkModels(cmd *cobra.Command, client *api.Client, probes []modelcheck.Probe, timeout time.Duration) error {
	interrupt.ExpectCleanup()
	results := make([]modelcheck.Result, len(probes))
	running, ctx := errgroup.WithContext(cmd.Context())
	running.SetLimit(maxParallelProbes)
	for i, probe := range probes {
		if len(probe.Checks) > 0 {
			note(cmd, "Asking %s, as a judge.", probe.Setting.GetModel())
		} else {
			note(cmd, "Asking %s, under %s.", probe.Setting.GetModel(), probe.Setting.GetHarness())
		}
		running.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				results[i], err = probe.Run(ctx, client, timeout)
			}
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return err
	}
	failed := len(slices.DeleteFunc(slices.Clone(results), func(r modelcheck.Result) bool { return r.Verdict == modelcheck.OK }))
	err := showEach(cmd, results, "Every role is played by a playbook, so there is no model to check.", func(w io.Writer, r modelcheck.Result) {
		printFields(w, []field{{"Model", r.Model}, {"Harness", r.Harness}, {"Roles", strings.Join(r.Roles, ", ")}, {"Checks", strings.Join(r.Checks, ", ")},
			{"Verdict", r.Verdict}, {"Cause", r.Cause}, {"Fix", r.Fix}, {"Tokens", humanize.Comma(r.Tokens)}})
	})
	if err == nil && failed > 0 {
		err = fmt.Errorf("%d of %d settings did not pass", failed, len(results))
	}
	return err
}
