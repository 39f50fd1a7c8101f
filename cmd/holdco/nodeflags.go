//go:build linux

package main

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/daemon"
	"holdco/internal/drivertable"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
)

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

// setOptionalBool sets a flag whose value stays nil unless the flag is given, so that a node keeps its saved value.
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
