//go:build linux

// Package localrun runs commands in throwaway sandboxes, for `holdco run` and `holdco mcp`. It runs on a user's machine
// and needs no cluster. If there is a cluster, its rules apply and each run goes into its record.
package localrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/agent"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/daemon"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/cmd/holdco/internal/install"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/channel"
	"holdco/internal/clip"
	"holdco/internal/drivertable"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
	"holdco/internal/wire"
	"holdco/internal/yamlfile"
	"holdco/policy"
	"holdco/record"
)

// clusterTimeout limits the reading of the cluster's rules, and the recording of a run.
const clusterTimeout = 10 * time.Second

// Options holds the flags of `holdco run` and `holdco mcp`, unchecked.
type Options struct {
	Driver, Image, Workdir, Proxy string
	ProxyByName, NoCluster        bool
	Mounts, Env, AllowPrivate     []string
	Timeout                       time.Duration
	MaxOutput                     int64
	// LoadProfile reads the profile of --profile. It is nil if that flag was not given.
	LoadProfile func() (*api.Profile, error)
	Target      remote.Target
	Stderr      io.Writer
}

// Runner runs each command in a new sandbox. All of its sandboxes have the same profile and driver.
type Runner struct {
	options Options
	sandbox agent.Throwaway
	choice  drivers.Choice
	// cluster is nil if no cluster is in use. unreachable is true if the user named a cluster that did not answer.
	cluster     *api.Client
	unreachable bool
}

// New checks the options, connects to the cluster if there is one, and chooses a driver.
func New(ctx context.Context, o Options) (_ *Runner, err error) {
	r := &Runner{options: o}
	s := &r.sandbox
	if err := r.applyOptions(); err != nil {
		return nil, err
	}
	if o.LoadProfile != nil {
		if s.Profile, err = unblock.Call(ctx, o.LoadProfile); err != nil {
			return nil, err
		}
	}
	interrupt.ExpectCleanup()
	if !o.NoCluster {
		r.cluster = o.Target.TryConnect(ctx, o.Stderr)
		r.unreachable = r.cluster == nil && o.Target.NamesCluster()
	}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	built, err := remote.FindImage(ctx, r.cluster, cmp.Or(o.Image, s.Profile.Image), o.Stderr)
	if err != nil {
		return nil, err
	}
	s.Image = drivers.BootFiles(built)
	if r.unreachable && slices.ContainsFunc(s.Profile.Rules, func(r *api.Rule) bool { return r.GetNet() != "" && r.GetAction() == policy.Allow }) {
		console.Note(o.Stderr, "holdco: warning: without the cluster's rules the network stays closed; pass --no-cluster to go by the profile alone")
	}
	if s.Layers, err = r.layers(ctx); err != nil {
		return nil, err
	}
	candidates, err := drivers.Local(o.Target.DataDir, s.Log)
	if err != nil {
		return nil, err
	}
	if r.choice, err = drivers.Choose(ctx, candidates, o.Driver, s, o.Stderr); err != nil {
		return nil, err
	}
	s.Driver, s.Unenforced = r.choice.Driver, r.choice.Unenforced
	// Don't warn of a weaker isolation if the user chose the driver, and gave no profile that asks for more.
	if warning := r.choice.Shortfall(s.Profile, o.Driver != "" && o.LoadProfile == nil); warning != "" {
		console.Note(o.Stderr, "holdco: warning: %s", warning)
	}
	return r, nil
}

// applyOptions checks the options, and fills in the parts of the sandbox that need no cluster.
func (r *Runner) applyOptions() (err error) {
	o, s := r.options, &r.sandbox
	if o.Driver != "" {
		if err := yamlfile.OneOf("--driver", o.Driver, drivertable.Names...); err != nil {
			return usageerror.Errorf("%w", err)
		}
	}
	for _, pair := range o.Env {
		if strings.Index(pair, "=") < 1 { // The error does not quote the pair, which may be a credential.
			return usageerror.Errorf("each --env must be NAME=VALUE")
		}
	}
	var ok bool
	if s.Private, ok = daemon.ParsePrivateRanges(o.AllowPrivate); !ok {
		return usageerror.Errorf("--allow-private takes up to %d ranges; write each like 10.1.0.0/16", daemon.MaxPrivateRanges)
	}
	if s.Proxy, ok = daemon.ParseProxy(o.Proxy); !ok {
		return usageerror.Errorf("--proxy is not a proxy's URL; write it like http://proxy.example.com:3128")
	}
	s.Limit, s.ProxyByName = o.Timeout, o.ProxyByName
	s.Log = slog.New(slog.NewTextHandler(o.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	s.Profile = &api.Profile{Memory: 1 << 30, Disk: 512 << 20, Pids: 512}
	s.Mounts, err = checkMounts(o.Mounts, install.PrivateDirs(o.Target.DataDir))
	return err
}

// Close ends the connection to the cluster.
func (r *Runner) Close() {
	if r.cluster != nil {
		r.cluster.Close()
	}
}

// layers returns the sandbox's policy: the cluster's final rules, then the profile's rules, then the cluster's global rules.
func (r *Runner) layers(ctx context.Context) ([]*wire.Layer, error) {
	layers := []*wire.Layer{{Name: "final"}, {Name: "profile", Rules: r.sandbox.Profile.Rules}, {Name: "global"}}
	if r.unreachable { // The cluster's final rules might deny what the profile allows, so the network stays closed.
		layers[0].Rules = []*api.Rule{{Id: "no-cluster", Action: policy.Deny, Net: "*:*", Reason: "the cluster's rules could not be read; pass --no-cluster to go without them"}}
	}
	if r.cluster == nil {
		return layers, nil
	}
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	reply, err := r.cluster.ListRules(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, fmt.Errorf("the cluster's rules could not be read: %w; pass --no-cluster to go without them", err)
	}
	offset := sync.OnceValue(func() time.Duration { return r.cluster.ClockOffset(ctx) })
	for _, added := range reply.Rules {
		// Convert the expiry from the cluster's time to this machine's clock, by which the sandbox's rules are checked.
		if ends := added.Rule.GetExpiresAt(); ends != nil {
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

// Run runs a command for at most limit, and returns its status. A limit of 0 means none. Several calls may run at the same time.
func (r *Runner) Run(ctx context.Context, command channel.Command, limit time.Duration) (status int, err error) {
	sandbox := r.sandbox
	sandbox.Limit, sandbox.Record = limit, func(record.Detail) {}
	command.Env, command.Dir = r.options.Env, r.options.Workdir
	if r.cluster == nil {
		return sandbox.Run(ctx, command)
	}
	if sandbox.Layers, err = r.layers(ctx); err != nil { // The rules are read again, since an MCP server may run for days.
		return 0, err
	}
	recorder := newRunRecorder(&command, r.choice, sandbox.Mounts)
	sandbox.Record = recorder.add
	status, err = sandbox.Run(ctx, command)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clusterTimeout)
	defer cancel()
	request, offset := recorder.end(status, err), r.cluster.ClockOffset(ctx)
	for _, event := range request.Events {
		event.Time = timestamppb.New(event.Time.AsTime().Add(-offset))
	}
	if _, err := r.cluster.RecordRun(ctx, request); err != nil {
		console.Note(r.options.Stderr, "holdco: warning: this run is not in the record: %s", console.ErrorText(err))
	}
	return status, err
}

// Result describes a finished command, for --json and for MCP.
type Result struct {
	Status        int    `json:"status" jsonschema:"the exit status; 124 after a timeout, and 126 if policy denied the program"`
	TimedOut      bool   `json:"timed_out"`
	Stdout        string `json:"stdout"`
	Stderr        string `json:"stderr"`
	StdoutOmitted int64  `json:"stdout_omitted" jsonschema:"how many bytes were left out of the middle of stdout"`
	StderrOmitted int64  `json:"stderr_omitted" jsonschema:"how many bytes were left out of the middle of stderr"`
}

// Capture is like Run, but returns the command's output. A timeout is reported in the Result, and not as an error.
func (r *Runner) Capture(ctx context.Context, args []string, stdin io.Reader, limit time.Duration) (Result, error) {
	stdout, stderr := clip.New(int(r.options.MaxOutput)), clip.New(int(r.options.MaxOutput))
	status, err := r.Run(ctx, channel.Command{Args: args, Stdin: stdin, Stdout: stdout, Stderr: stderr}, limit)
	result := Result{Status: status, Stdout: stdout.String(), Stderr: stderr.String(), StdoutOmitted: stdout.Omitted(), StderrOmitted: stderr.Omitted()}
	if errors.Is(err, agent.ErrTimedOut) {
		result.Status, result.TimedOut, err = console.ExitTimedOut, true, nil
	}
	return result, err
}
