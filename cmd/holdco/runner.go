//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/agent"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/clip"
	"holdco/internal/node"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
	"holdco/policy"
	"holdco/record"
)

// clusterPatience bounds each call that a run makes to its cluster, other than for an image.
const clusterPatience = 10 * time.Second

// runner runs commands, each in a throwaway sandbox of the same kind.
type runner struct {
	cmd     *cobra.Command
	flags   *runFlags
	sandbox agent.Throwaway
	choice  choice
	// cluster is nil if there is none.
	cluster *api.Client
	// cutOff is set if the user has a cluster, and it did not answer.
	cutOff bool
}

func (f *runFlags) runner(cmd *cobra.Command) (_ *runner, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	r := &runner{cmd: cmd, flags: f}
	s := &r.sandbox
	s.Limit, s.Log = time.Duration(f.timeout), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	var ok bool
	if s.Private, ok = privateRanges(node.Settings{AllowPrivate: f.private}); !ok {
		return nil, usageerror.Errorf("--allow-private takes up to %d ranges; write each like 10.1.0.0/16", maxPrivateRanges)
	}
	if s.Proxy, ok = proxyURL(node.Settings{Proxy: f.proxy}); !ok {
		return nil, usageerror.Errorf("--proxy is not a proxy's URL; write it like http://proxy.example.com:3128")
	}
	s.ProxyByName = f.proxyByName
	if s.Mounts, err = checkMounts(f.mounts, privateFolders(cmd)); err != nil {
		return nil, err
	}
	s.Profile = &api.Profile{Memory: 1 << 30, Disk: 512 << 20, Pids: 512}
	if cmd.Flags().Changed("profile") {
		s.Profile, err = unblock.Call(cmd.Context(), func() (*api.Profile, error) { return findProfile(cmd, f.profile) })
		if err != nil {
			return nil, err
		}
	}
	hasCleanUp.Store(true)
	if !f.local {
		r.cluster = optionalCluster(cmd)
		r.cutOff = r.cluster == nil && namesCluster(cmd)
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	built, err := localImage(cmd, r.cluster, cmp.Or(f.image, s.Profile.Image))
	if err != nil {
		return nil, err
	}
	s.Image = bootFiles(built)
	if r.cutOff && slices.ContainsFunc(s.Profile.Rules, func(r *api.Rule) bool { return r.GetNet() != "" && r.GetAction() == policy.Allow }) {
		note(cmd, "holdco: warning: without the cluster's rules the network stays closed; pass --no-cluster to go by the profile alone")
	}
	if s.Layers, err = r.layers(cmd.Context()); err != nil {
		return nil, err
	}
	if r.choice, err = chooseDriver(cmd, f.driver, s); err != nil {
		return nil, err
	}
	s.Driver, s.Unenforced = r.choice.driver, r.choice.unenforced
	// To name a driver is to choose its boundary, unless a profile asks for more.
	if warning := r.choice.shortfall(s.Profile, f.driver != "" && f.profile == ""); warning != "" {
		note(cmd, "holdco: warning: %s", warning)
	}
	return r, nil
}

func (r *runner) close() {
	if r.cluster != nil {
		r.cluster.Close()
	}
}

// optionalCluster returns nil if no cluster answers, and says so if the user had named one.
func optionalCluster(cmd *cobra.Command) *api.Client {
	client, err := connect(cmd)
	if err == nil {
		return client
	}
	if namesCluster(cmd) {
		note(cmd, "holdco: warning: going on without the cluster: %s", errorText(err))
	}
	return nil
}

func namesCluster(cmd *cobra.Command) bool {
	login, _ := savedLogin() // one that is damaged names nothing
	state, _ := node.Read(dataDir(cmd))
	return dataDir(cmd) != "" && state.Member() || os.Getenv("HOLDCO_TOKEN") != "" || login.Token != ""
}

// layers puts the cluster's final rules before the profile's, and its global ones after.
func (r *runner) layers(ctx context.Context) ([]*wire.Layer, error) {
	layers := []*wire.Layer{{Name: "final"}, {Name: "profile", Rules: r.sandbox.Profile.Rules}, {Name: "global"}}
	if r.cutOff { // Any of its final rules may deny what the profile allows.
		layers[0].Rules = []*api.Rule{{Id: "no-cluster", Action: policy.Deny, Net: "*:*", Reason: "the cluster's rules could not be read; pass --no-cluster to go without them"}}
	}
	if r.cluster == nil {
		return layers, nil
	}
	ctx, cancel := context.WithTimeout(ctx, clusterPatience)
	defer cancel()
	reply, err := r.cluster.ListRules(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, fmt.Errorf("the cluster's rules could not be read: %w; pass --no-cluster to go without them", err)
	}
	offset := sync.OnceValue(func() time.Duration { return r.cluster.ClockOffset(ctx) })
	for _, added := range reply.Rules {
		if ends := added.Rule.GetExpiresAt(); ends != nil { // A throwaway sandbox goes by this machine's clock.
			added.Rule.ExpiresAt = timestamppb.New(ends.AsTime().Add(offset()))
		}
		for _, layer := range layers {
			if layer.Name == added.Layer {
				layer.Rules = append(layer.Rules, added.Rule)
			}
		}
	}
	return layers, nil
}

// run may be called many times at once.
func (r *runner) run(ctx context.Context, command channel.Command, limit time.Duration) (status int, err error) {
	sandbox := r.sandbox
	sandbox.Limit, sandbox.Record = limit, func(record.Detail) {}
	command.Env, command.Dir = r.flags.env, r.flags.workdir
	if r.cluster == nil {
		return sandbox.Run(ctx, command)
	}
	if sandbox.Layers, err = r.layers(ctx); err != nil { // as they are now, which matters to a server that runs for days
		return 0, err
	}
	account := newRunAccount(&command, r.choice, sandbox.Mounts)
	sandbox.Record = account.add
	status, err = sandbox.Run(ctx, command)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clusterPatience)
	defer cancel()
	request, offset := account.end(status, err), r.cluster.ClockOffset(ctx)
	for _, event := range request.Events {
		event.Time = timestamppb.New(event.Time.AsTime().Add(-offset))
	}
	if _, err := r.cluster.RecordRun(ctx, request); err != nil {
		note(r.cmd, "holdco: warning: this run is not in the record: %s", errorText(err))
	}
	return status, err
}

// runResult is a finished command, for --json and for MCP.
type runResult struct {
	Status        int    `json:"status" jsonschema:"the exit status; 124 after a timeout, and 126 if policy denied the program"`
	TimedOut      bool   `json:"timed_out"`
	Stdout        string `json:"stdout"`
	Stderr        string `json:"stderr"`
	StdoutOmitted int64  `json:"stdout_omitted" jsonschema:"how many bytes were left out of the middle of stdout"`
	StderrOmitted int64  `json:"stderr_omitted" jsonschema:"how many bytes were left out of the middle of stderr"`
}

// capture is run with the output kept. A timeout is a result, and no error.
func (r *runner) capture(ctx context.Context, args []string, stdin io.Reader, limit time.Duration) (runResult, error) {
	stdout, stderr := clip.New(int(r.flags.maxOutput)), clip.New(int(r.flags.maxOutput))
	status, err := r.run(ctx, channel.Command{Args: args, Stdin: stdin, Stdout: stdout, Stderr: stderr}, limit)
	result := runResult{Status: status, Stdout: stdout.String(), Stderr: stderr.String(), StdoutOmitted: stdout.Omitted(), StderrOmitted: stderr.Omitted()}
	if errors.Is(err, agent.ErrTimedOut) {
		result.Status, result.TimedOut, err = exitTimedOut, true, nil
	}
	return result, err
}

// shortfall says what the sandbox lacks of what its profile asks for, or returns "".
func (c choice) shortfall(profile *api.Profile, chosen bool) string {
	var lacks []string
	if asked := cmp.Or(profile.Isolation, "vm"); !chosen && strength(c.report.Isolation) < strength(asked) {
		lacks = append(lacks, fmt.Sprintf("the boundary is %s, not %s", boundary(c.report.Isolation), asked))
	}
	if len(c.unenforced) > 0 {
		lacks = append(lacks, fmt.Sprintf("not enforced by the %s driver here: %s", c.report.Name, strings.Join(c.unenforced, ", ")))
	}
	return strings.Join(lacks, "; ")
}
