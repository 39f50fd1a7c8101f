//go:build linux

package main

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/daemon"
	"holdco/internal/drivertable"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/token"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
)

// platformCommands returns the commands that need Linux. clientonly.go has their stubs for other systems.
func platformCommands() []*cobra.Command {
	return []*cobra.Command{serverCommand(), agentCommand(), devCommand(), demoCommand(), runCommand(), mcpCommand()}
}

func serverCommand() *cobra.Command {
	return group("server", "Run one of the servers that hold the cluster's state",
		nodeCommand(pki.Server, "init", "Create a cluster, and serve as its first server"),
		nodeCommand(pki.Server, "join", "Join a cluster as a server, and serve"),
		nodeCommand(pki.Server, "run", "Start a server again"),
		removeServerCommand(),
		recoverCommand(),
	)
}

func agentCommand() *cobra.Command {
	return group("agent", "Run the daemon that gives a host its sandboxes",
		nodeCommand(pki.Agent, "join", "Join a cluster as a host, and serve"),
		nodeCommand(pki.Agent, "run", "Start an agent again"),
	)
}

// nodeCommand returns the init, join or run command of a server or an agent. Each serves until it is stopped.
func nodeCommand(role, verb, short string) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Long: short + `.

The node remembers its flags in its data folder. Give one again to change it, or
give "` + daemon.Unset + `" to forget --advertise, --driver, --label, --allow-private, --proxy,
--http-cert, --http-key or --http-name.
Stopping a node ends no sandbox.`}
	if verb == "join" {
		cmd.Use = "join TOKEN"
	}
	flags := addNodeFlags(cmd, node.Defaults(role), role)
	var s3 string
	var noServe bool
	if verb != "run" {
		cmd.Flags().BoolVar(&noServe, "no-serve", false, "set the node up and exit, for a service to run it")
	}
	if verb == "init" {
		addBucketFlag(cmd, &s3)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		given, err := flags.given()
		if err != nil {
			return err
		}
		var joinToken token.Token
		if verb == "join" {
			if joinToken, err = join.Parse(args[0], role); err != nil {
				return err
			}
		}
		n, err := daemon.Open(cmp.Or(target(cmd).DataDir, node.DefaultDir(role)), role, given, node.Defaults(role), newLogger(cmd, slog.LevelInfo, flags.verbose))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, n.Close()) }()
		if err := n.UseBucket(cmd.Context(), s3); err != nil {
			return err
		}
		if err := n.Enrol(cmd.Context(), verb, joinToken); err != nil {
			return err
		}
		if noServe {
			return saveWithoutServing(cmd, n)
		}
		return n.Serve(cmd.Context())
	}
	return cmd
}

// saveWithoutServing saves an enrolled node's folder, for `server run` or `agent run` to start it later.
func saveWithoutServing(cmd *cobra.Command, n *daemon.Node) error {
	if err := n.Folder.Save(); err != nil {
		return err
	}
	return showLine(cmd, map[string]string{"name": n.Settings.Name, "data_dir": n.Folder.Dir},
		"Set up the %s %s in %s. Start it with `systemctl enable --now holdco-%[1]s`, or `holdco %[1]s run`.", n.Folder.Role, n.Settings.Name, n.Folder.Dir)
}

func addBucketFlag(cmd *cobra.Command, url *string) {
	cmd.Flags().StringVar(url, "s3", "", "keep the cluster's blobs in the S3 bucket at this `URL`, such as https://s3.example.com/BUCKET")
}

const proxyByNameUsage = "ask the proxy for names, and trust it to keep them from leading inside your network"

// nodeFlags are the flags of the commands that run a node.
type nodeFlags struct {
	settings node.Settings
	config   string
	labels   []string
	verbose  bool
}

// addNodeFlags gives cmd the flags of a node that has these roles. defaults is used only for the help text.
func addNodeFlags(cmd *cobra.Command, defaults node.Settings, roles ...string) *nodeFlags {
	f := &nodeFlags{}
	s, flags := &f.settings, cmd.Flags()
	flags.StringVar(&f.config, "config", "", "read these flags from a YAML `file`; the command line comes first")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log more")
	flags.StringVar(&s.Name, "name", "", "the node's `name`, fixed once it has joined (default the machine's)")
	flags.StringVar(&s.Listen, "listen", "", "the `address` for mTLS; gossip uses the next port (default "+defaults.Listen+")")
	flags.StringVar(&s.Advertise, "advertise", "", "the `address` at which other nodes reach --listen")
	flags.StringVar(&s.HTTP, "http", "", "the `address` for /metrics, /healthz and a server's UI and JSON API (default "+defaults.HTTP+")")
	if slices.Contains(roles, pki.Server) {
		flags.StringVar(&s.HTTPCert, "http-cert", "", "serve --http over TLS, with the certificate chain in this PEM `file`")
		flags.StringVar(&s.HTTPKey, "http-key", "", "the PEM `file` with that certificate's key")
		flags.StringSliceVar(&s.HTTPNames, "http-name", nil, "a host `name` that the UI answers to, besides addresses, localhost and the certificate's; may be repeated")
		flags.BoolFunc("http-insecure", "allow --http beyond loopback without TLS, so that tokens travel in the clear", setOptionalBool(&s.HTTPInsecure))
		flags.StringVar(&s.Site, "site", "", "the `address` for product sites (default "+defaults.Site+")")
		flags.StringVar(&s.SiteDomain, "site-domain", "", "a firm's site is at FIRM.`domain` (default "+defaults.SiteDomain+")")
		flags.StringVar(&s.CertificateTTL, "certificate-ttl", "", "the `duration` of the node certificates that it issues (default 90d)")
	}
	if slices.Contains(roles, pki.Agent) {
		flags.StringVar(&s.Driver, "driver", "", "offer only this `driver`: "+strings.Join(drivertable.Names, " or ")+" (default all that work)")
		flags.StringArrayVar(&f.labels, "label", nil, "label the host with `KEY=VALUE`; may be repeated")
		flags.StringSliceVar(&s.AllowPrivate, "allow-private", nil, "a private `range` that rules may open; may be repeated")
		flags.StringVar(&s.Proxy, "proxy", "", "reach public addresses through the HTTP proxy at this `URL`")
		flags.BoolFunc("proxy-by-name", proxyByNameUsage, setOptionalBool(&s.ProxyByName))
		flags.StringVar(&s.ReserveCPUs, "reserve-cpus", "", "the `number` of CPUs that placement leaves to the host itself")
		flags.StringVar(&s.ReserveMemory, "reserve-memory", "", "the `size` of memory that placement leaves to the host itself")
		flags.StringVar(&s.ReserveDisk, "reserve-disk", "", "the `size` of disk that placement leaves to the host itself")
		flags.StringVar(&s.MinFreeDisk, "min-free-disk", "", "take no new sandbox with less than this `size` of disk free (default "+daemon.DefaultMinFreeDisk+")")
	}
	return f
}

// setOptionalBool returns the function that parses a boolean flag. *into stays nil unless the flag is given, so that a node keeps its
// saved value.
func setOptionalBool(into **bool) func(string) error {
	return func(value string) error {
		*into = new(value == "true")
		return yamlfile.OneOf("", value, "true", "false")
	}
}

// given checks and returns the settings from the command line and the config file.
func (f *nodeFlags) given() (node.Settings, error) {
	s := f.settings
	for _, pair := range f.labels {
		if s.Labels == nil {
			s.Labels = map[string]string{}
		}
		if key, value, ok := strings.Cut(pair, "="); ok {
			s.Labels[key] = value
		} else if pair != daemon.Unset {
			return s, usageerror.Errorf("--label %.80q has no value; write it like zone=east", pair)
		}
	}
	return daemon.LoadSettings(s, f.config)
}

// newLogger returns a node's logger, which writes to standard error.
func newLogger(cmd *cobra.Command, level slog.Level, verbose bool) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if verbose {
		options.Level = slog.LevelDebug
	}
	if wantJSON(cmd) {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}
