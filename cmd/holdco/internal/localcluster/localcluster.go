//go:build linux

// Package localcluster runs a server and its agents in one process on a user's machine, for `holdco dev` and `holdco demo`.
// The nodes talk over loopback just as they would between machines. The agents are lenient: they run a sandbox even if
// this machine lacks the isolation or a limit that its profile asks for.
package localcluster

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/cmd/holdco/internal/daemon"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/server"
	"holdco/ui"
)

const (
	anyPort = "127.0.0.1:0"
	// deletionTimeout is how long AwaitDeletions waits.
	deletionTimeout = 2 * time.Second
)

// Cluster holds the running server and agents, and a client with an admin's rights.
type Cluster struct {
	Server *daemon.Node
	Agents []*daemon.Node
	Client *api.Client
}

// Config describes a Cluster.
type Config struct {
	// Dir is the server's data folder. The agents' folders go inside it.
	Dir string
	// Settings holds the user's flags, for the server and for every agent.
	Settings node.Settings
	// Hosts names the agents. An agent with an empty name takes the server's name.
	Hosts []string
	// Tied makes the sandboxes end with this process.
	Tied bool
	Log  *slog.Logger
}

// Defaults returns the server's default settings.
func Defaults() node.Settings {
	return node.Settings{Listen: "127.0.0.1:7400"}.Or(node.Defaults(pki.Server))
}

// Start brings the cluster up. Call Close even if Start fails.
func (c *Cluster) Start(ctx context.Context, config Config) (err error) {
	if c.Server, err = daemon.Open(config.Dir, pki.Server, config.Settings, Defaults(), config.Log); err != nil {
		return err
	}
	s := c.Server
	// If a default port is taken, use a free port for every address that the user did not set.
	if s.Bind(nil) != nil {
		s.Settings = s.Folder.Settings.Or(node.Settings{Listen: anyPort, HTTP: anyPort, Site: anyPort}).Or(Defaults())
		if s.Ports != nil {
			s.Ports.Close()
		}
		if err := s.Bind(nil); err != nil {
			return err
		}
	}
	for _, name := range config.Hosts {
		if err := c.prepareAgent(ctx, config, name); err != nil {
			return err
		}
	}
	if !s.Folder.Member() {
		if err := server.Init(s.Folder, s.Address); err != nil {
			return err
		}
	}
	if err := s.SaveServer(); err != nil {
		return err
	}
	if err := s.RunServer(ctx); err != nil {
		return err
	}
	if c.Client, err = api.Dial(ctx, api.Config{DataDir: config.Dir}); err != nil {
		return err
	}
	for _, n := range c.Agents {
		if err := c.runAgent(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) prepareAgent(ctx context.Context, config Config, name string) error {
	dir := filepath.Join(config.Dir, "agent")
	if name != "" {
		dir += "-" + name
	}
	settings := node.Settings{Name: name, Listen: anyPort, HTTP: anyPort}.Or(c.Server.Settings)
	settings.Advertise, settings.Site = "", ""
	n, err := daemon.Open(dir, pki.Agent, settings, settings, config.Log)
	if err != nil {
		return err
	}
	c.Agents = append(c.Agents, n)
	n.Folder.Settings, n.Settings = settings, settings // Ignore the settings saved in the agent's folder, and use the server's.
	if err := n.Bind(nil); err != nil {
		return err
	}
	return n.ProbeDrivers(ctx, config.Tied, c.Server.Folder.Dir)
}

func (c *Cluster) runAgent(ctx context.Context, n *daemon.Node) error {
	servers := []string{c.Server.Folder.Local}
	if !n.Folder.Member() || n.Folder.CertificateExpired() {
		reply, err := c.Client.CreateToken(ctx, &api.CreateTokenRequest{Role: pki.Agent, Uses: 1, Ttl: durationpb.New(time.Minute)})
		if err != nil {
			return err
		}
		joinToken, err := join.Parse(reply.GetToken(), pki.Agent)
		if err != nil {
			return err
		}
		joinToken.Servers = servers
		if err := join.Cluster(ctx, n.Folder, joinToken); err != nil {
			return err
		}
	}
	n.Folder.Servers = servers
	return n.RunAgent(ctx, true)
}

// SignInLink returns a link that signs its first visitor in to the UI as an admin, followed by a remark that says so.
func (c *Cluster) SignInLink() string {
	path := c.Server.Pages.Invite(func(ctx context.Context) (string, error) {
		reply, err := c.Client.CreateToken(ctx, &api.CreateTokenRequest{Role: "admin", Ttl: durationpb.New(ui.SessionLife)})
		return reply.GetToken(), err
	})
	return c.Server.Ports.HTTPURL() + path + " (signs in once)"
}

// AwaitDeletions waits briefly for the sandboxes that are being deleted, and returns how many sandboxes are left.
func (c *Cluster) AwaitDeletions() (left int) {
	ctx, cancel := context.WithTimeout(context.Background(), deletionTimeout)
	defer cancel()
	for {
		reply, err := c.Client.ListSandboxes(ctx, &emptypb.Empty{})
		if err != nil {
			return left
		}
		states := map[string]int{}
		for _, sandbox := range reply.GetSandboxes() {
			states[sandbox.GetState()]++
		}
		left = states[wire.Starting] + states[wire.Running] + states[wire.Paused] + states[wire.Deleting]
		if states[wire.Deleting] == 0 || !rpc.Sleep(ctx, 50*time.Millisecond) {
			return left
		}
	}
}

// Close stops the agents before the server, so that they can still send it their last events.
func (c *Cluster) Close() (err error) {
	if c.Client != nil {
		err = c.Client.Close()
	}
	for _, n := range c.Agents {
		err = errors.Join(err, n.Close())
	}
	if c.Server != nil {
		err = errors.Join(err, c.Server.Close())
	}
	return err
}
