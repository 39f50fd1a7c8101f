//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"holdco/agent"
	"holdco/agent/image"
	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/spec"
)

const maxDemoFirms = 50

func init() { commands = append(commands, demoCommand) }

// demo is the flags of `holdco demo`.
type demo struct {
	nodeFlags
	firms           int
	scenario, image string
	exit            bool
	// link signs in to the UI, unless the demo is to exit.
	link field
}

func demoCommand() *cobra.Command {
	d := &demo{}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a scripted firm build and ship a news site, with no API key",
		Long: `Watch a scripted firm build and ship a news site, with no API key.

It starts a server and two agents on loopback. A playbook stands in for the
model; the sandboxes, the policy, the shell commands and git are real. The site
stays up until Ctrl-C, which deletes everything, unless --data-dir is given.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd) },
	}
	flags := cmd.Flags()
	flags.IntVar(&d.firms, "firms", 1, "how many firms to run at once, up to 50")
	flags.StringVar(&d.scenario, "scenario", "", "a scenario's `name`: "+strings.Join(spec.ScenarioNames(), ", "))
	flags.StringVar(&d.settings.Driver, "driver", "namespace", "the `driver`: "+strings.Join(driverNames, ", "))
	flags.StringVar(&d.image, "image", "", "for firecracker and qemu, the `folder` that \"holdco image build debian --output\" made")
	flags.StringVar(&d.settings.Site, "site", "", "the `address` for product sites (default 127.0.0.1:8080, or a free port)")
	flags.BoolVar(&d.exit, "exit", false, "stop when the firms have ended; the status is 0 only if each met its goal")
	flags.BoolVarP(&d.verbose, "verbose", "v", false, "log more")
	return cmd
}

// check returns the image to boot, if the driver needs one.
func (d *demo) check() (*image.Built, error) {
	if err := cmp.Or(yamlfile.OneOf("--driver", d.settings.Driver, driverNames...),
		yamlfile.OneOf("--scenario", cmp.Or(d.scenario, spec.NoScenario), spec.ScenarioNames()...)); err != nil {
		return nil, usageerror.Errorf("%w", err)
	}
	switch vm := d.settings.Driver == "firecracker" || d.settings.Driver == "qemu"; {
	case d.firms < 1 || d.firms > maxDemoFirms:
		return nil, usageerror.Errorf("--firms is from 1 to %d", maxDemoFirms)
	case vm && d.image == "":
		return nil, usageerror.Errorf("a VM needs an image; make one with `holdco image build debian --output FOLDER`, and pass --image FOLDER")
	case !vm && d.image != "":
		return nil, usageerror.Errorf("--image is for --driver firecracker or qemu; the others run this machine's own programs")
	case !vm:
		return nil, nil
	}
	built, err := image.Open(d.image)
	if err != nil {
		return nil, usageerror.Errorf("%w", err)
	}
	return built, nil
}

func (d *demo) run(cmd *cobra.Command) (err error) {
	built, err := d.check()
	if err != nil {
		return err
	}
	dir, remove, err := demoFolder(cmd)
	if err != nil {
		return err
	}
	var cluster embedded
	defer func() {
		err = errors.Join(err, cluster.close())
		for _, n := range cluster.agents {
			if n.drivers != nil {
				err = errors.Join(err, agent.DestroyAll(context.Background(), n.folder, n.drivers))
			}
		}
		err = errors.Join(err, remove())
	}()
	ctx := cmd.Context()
	config := embeddedConfig{dir: dir, given: d.settings.Or(node.Settings{Name: "demo"}), hosts: []string{"a", "b"}, tied: true, log: d.logger(cmd, slog.LevelWarn)}
	if err := cluster.start(ctx, config); err != nil {
		return err
	}
	if built != nil {
		if _, err := uploadImage(cmd, cluster.client, "debian", built); err != nil {
			return err
		}
	}
	if !d.exit {
		d.link = cluster.signInLink()
	}
	firms, err := d.play(cmd, &cluster)
	if err != nil {
		return err
	}
	err = d.report(cmd, &cluster, firms)
	if !d.exit && ctx.Err() == nil {
		note(cmd, "The UI plays the run back: %s", d.link.value)
		note(cmd, "The site stays up until Ctrl-C. Meanwhile, try: holdco firm mail %s --data-dir %s", firms[0].GetName(), dir)
		<-ctx.Done()
	}
	return err
}

// demoFolder takes only the flag, since a folder in the environment is likely that of a real cluster.
func demoFolder(cmd *cobra.Command) (dir string, remove func() error, err error) {
	if !cmd.Flags().Changed("data-dir") {
		if dir, err = os.MkdirTemp("", "holdco-demo-"); err != nil {
			return "", nil, fmt.Errorf("%w; set TMPDIR to a folder that you may write to", err)
		}
		return dir, func() error { return os.RemoveAll(dir) }, nil
	}
	dir = dataDir(cmd)
	if state, err := node.Read(dir); err != nil || state.Member() {
		return "", nil, usageerror.Errorf("%s is in use as a data folder; give the demo an empty one, or leave out --data-dir", dir)
	}
	return dir, func() error { return nil }, nil
}

func missedGoals(firms []*api.Firm) error {
	var errs []error
	for _, firm := range firms {
		if firm.GetOutcome() != office.OutcomeGoalMet {
			errs = append(errs, fmt.Errorf("%s ended as %s: %s", firm.GetName(), firm.GetOutcome(), firm.GetReason()))
		}
	}
	return errors.Join(errs...)
}
