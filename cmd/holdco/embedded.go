//go:build linux

package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/server"
)

const anyPort = "127.0.0.1:0"

// embedded is a whole cluster in this process. Its nodes talk over loopback just as they would between
// machines. Its agents are lenient: they go ahead without a boundary or a limit that this host lacks.
type embedded struct {
	server *localNode
	agents []*localNode
	client *api.Client
}

type embeddedConfig struct {
	dir string
	// given holds the flags, for the server and for every agent.
	given node.Settings
	// hosts names the agents. An empty name stands for the server's.
	hosts []string
	// tied makes the sandboxes end with this process.
	tied bool
	log  *slog.Logger
}

func embeddedDefaults() node.Settings {
	return node.Settings{Listen: "127.0.0.1:7400"}.Or(node.Defaults(pki.Server))
}

// start brings the cluster up. Call close even if it fails.
func (e *embedded) start(ctx context.Context, c embeddedConfig) (err error) {
	if e.server, err = openNode(c.dir, pki.Server, c.given, embeddedDefaults(), c.log); err != nil {
		return err
	}
	// A port that the user didn't ask for is no reason to fail.
	if e.server.bind(nil) != nil {
		e.server.settings = e.server.folder.Settings.Or(node.Settings{Listen: anyPort, HTTP: anyPort, Site: anyPort}).Or(embeddedDefaults())
		if e.server.ports != nil {
			e.server.ports.Close()
		}
		if err := e.server.bind(nil); err != nil {
			return err
		}
	}
	for _, name := range c.hosts {
		if err := e.prepareAgent(ctx, c, name); err != nil {
			return err
		}
	}
	if !e.server.folder.Member() {
		if err := server.Init(e.server.folder, e.server.address); err != nil {
			return err
		}
	}
	if err := e.server.saveServer(); err != nil {
		return err
	}
	if err := e.server.runServer(ctx); err != nil {
		return err
	}
	if e.client, err = api.Dial(ctx, api.Config{DataDir: c.dir}); err != nil {
		return err
	}
	for _, n := range e.agents {
		if err := e.runAgent(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

func (e *embedded) prepareAgent(ctx context.Context, c embeddedConfig, name string) error {
	s := e.server.settings
	dir := filepath.Join(c.dir, "agent")
	if name == "" {
		name = s.Name
	} else {
		dir += "-" + name
	}
	own := node.Settings{Name: name, Listen: anyPort, HTTP: anyPort}.Or(s)
	own.Advertise, own.Site = "", ""
	n, err := openNode(dir, pki.Agent, own, own, c.log)
	if err != nil {
		return err
	}
	e.agents = append(e.agents, n)
	n.folder.Settings, n.settings = own, own // it is the server's folder that remembers the flags
	if err := n.bind(nil); err != nil {
		return err
	}
	return n.probe(ctx, c.tied, e.server.folder.Dir)
}

func (e *embedded) runAgent(ctx context.Context, n *localNode) error {
	if !n.folder.Member() || n.folder.Lapsed() {
		reply, err := e.client.CreateToken(ctx, &api.CreateTokenRequest{Role: pki.Agent, Uses: 1, Ttl: durationpb.New(time.Minute)})
		if err != nil {
			return err
		}
		invitation, err := join.Parse(reply.GetToken(), pki.Agent)
		if err != nil {
			return err
		}
		invitation.Servers = []string{e.server.folder.Local}
		if err := join.Cluster(ctx, n.folder, invitation); err != nil {
			return err
		}
	}
	n.folder.Servers = []string{e.server.folder.Local}
	return n.runAgent(ctx, true)
}

// close stops the agents first, so that they can ship the end of their records.
func (e *embedded) close() error {
	var errs []error
	if e.client != nil {
		errs = append(errs, e.client.Close())
	}
	for _, n := range slices.Concat(e.agents, []*localNode{e.server}) {
		if n != nil {
			errs = append(errs, n.close())
		}
	}
	return errors.Join(errs...)
}
