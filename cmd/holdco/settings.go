//go:build linux

package main

import (
	"cmp"
	"encoding"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdco/internal/names"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

const (
	maxPrivateRanges   = 256
	defaultMinFreeDisk = "128MiB"
	// unset, as a flag's value, forgets what the node remembers for it.
	unset = "none"
)

// nodeFlags are the flags of the commands that run a node.
type nodeFlags struct {
	settings node.Settings
	config   string
	labels   []string
	verbose  bool
}

// addNodeFlags gives cmd the flags of a node that has these roles. defaults are for the help.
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
		addWebFlags(flags, s)
		flags.StringVar(&s.Site, "site", "", "the `address` for product sites (default "+defaults.Site+")")
		flags.StringVar(&s.SiteDomain, "site-domain", "", "a firm's site is at FIRM.`domain` (default "+defaults.SiteDomain+")")
		flags.StringVar(&s.CertificateTTL, "certificate-ttl", "", "the `duration` of the node certificates that it issues (default 90d)")
	}
	if slices.Contains(roles, pki.Agent) {
		flags.StringVar(&s.Driver, "driver", "", "offer only this `driver`: "+strings.Join(driverNames, " or ")+" (default all that work)")
		flags.StringArrayVar(&f.labels, "label", nil, "label the host with `KEY=VALUE`; may be repeated")
		flags.StringSliceVar(&s.AllowPrivate, "allow-private", nil, "a private `range` that rules may open; may be repeated")
		flags.StringVar(&s.Proxy, "proxy", "", "reach public addresses through the HTTP proxy at this `URL`")
		flags.BoolFunc("proxy-by-name", proxyByNameUsage, func(value string) error {
			s.ProxyByName = new(value == "true")
			return yamlfile.OneOf("", value, "true", "false")
		})
		flags.StringVar(&s.ReserveCPUs, "reserve-cpus", "", "the `number` of CPUs that placement leaves to the host itself")
		flags.StringVar(&s.ReserveMemory, "reserve-memory", "", "the `size` of memory that placement leaves to the host itself")
		flags.StringVar(&s.ReserveDisk, "reserve-disk", "", "the `size` of disk that placement leaves to the host itself")
		flags.StringVar(&s.MinFreeDisk, "min-free-disk", "", "take no new sandbox with less than this `size` of disk free (default "+defaultMinFreeDisk+")")
	}
	return f
}

// given returns what the command line and the config file set, once that is checked.
func (f *nodeFlags) given() (node.Settings, error) {
	s := f.settings
	for _, pair := range f.labels {
		if s.Labels == nil {
			s.Labels = map[string]string{}
		}
		if key, value, ok := strings.Cut(pair, "="); ok {
			s.Labels[key] = value
		} else if pair != unset {
			return s, usageerror.Errorf("--label %.80q has no value; write it like zone=east", pair)
		}
	}
	if err := checkSettings(s); err != nil {
		return s, usageerror.Errorf("--%s: %s", strings.ReplaceAll(strings.Replace(err.Key, "labels", "label", 1), "_", "-"), err.Msg)
	}
	if err := settleWeb(&s, ""); err != nil || f.config == "" {
		return s, err
	}
	var fromFile node.Settings
	file, err := yamlfile.Load(f.config, &fromFile)
	if err != nil {
		return s, err
	}
	if err := checkSettings(fromFile); err != nil {
		return s, file.Locate(err)
	}
	err = settleWeb(&fromFile, filepath.Dir(f.config))
	return s.Or(fromFile), err
}

func checkSettings(s node.Settings) *yamlfile.FieldError {
	fail := func(field, msg string) *yamlfile.FieldError { return &yamlfile.FieldError{Key: field, Msg: msg} }
	if err := names.Check("node", cmp.Or(s.Name, "default")); err != nil {
		return fail("name", err.Error())
	}
	if driver := s.Driver; driver != "" && driver != unset && !slices.Contains(driverNames, driver) {
		return fail("driver", "this version has no driver "+yamlfile.Quote(driver)+"; use "+strings.Join(driverNames, " or "))
	}
	if domain := cmp.Or(s.SiteDomain, "localhost"); !isDomain(domain) {
		return fail("site_domain", yamlfile.Quote(domain)+" is no domain; write it in lowercase and without a port, like sites.example.com")
	}
	_, err := quantitiesOf(s)
	if err := cmp.Or(err, policy.CheckLabels("labels", s.Labels)); err != nil {
		field, _ := errors.AsType[*yamlfile.FieldError](err)
		return field
	}
	if _, ok := privateRanges(s); !ok {
		return fail("allow_private", "give up to 256 ranges, each written like 10.20.0.0/16 or 192.168.1.7")
	}
	if _, ok := proxyURL(s); !ok {
		return fail("proxy", "this is not a proxy's URL; write it like http://proxy.example.com:3128") // unquoted, as it may hold a password
	}
	return nil
}

// quantities are the settings that are numbers.
type quantities struct {
	certificateTTL                          yamlfile.Duration
	reserveCPUs                             float64
	reserveMemory, reserveDisk, minFreeDisk yamlfile.Size
}

func quantitiesOf(s node.Settings) (q quantities, err error) {
	for _, setting := range []struct {
		key, text string
		into      encoding.TextUnmarshaler
	}{
		{"certificate_ttl", cmp.Or(s.CertificateTTL, "90d"), &q.certificateTTL}, {"min_free_disk", cmp.Or(s.MinFreeDisk, defaultMinFreeDisk), &q.minFreeDisk},
		{"reserve_memory", cmp.Or(s.ReserveMemory, "0"), &q.reserveMemory}, {"reserve_disk", cmp.Or(s.ReserveDisk, "0"), &q.reserveDisk},
	} {
		if err := setting.into.UnmarshalText([]byte(setting.text)); err != nil {
			return q, yamlfile.Fieldf(setting.key, "%v", err)
		}
	}
	q.reserveCPUs, err = strconv.ParseFloat(cmp.Or(s.ReserveCPUs, "0"), 64)
	switch ttl := time.Duration(q.certificateTTL); {
	case err != nil || !(q.reserveCPUs >= 0 && q.reserveCPUs <= 1<<16):
		return q, yamlfile.Fieldf("reserve_cpus", "%s is not a number of CPUs; write it like 2 or 0.5", yamlfile.Quote(s.ReserveCPUs))
	case ttl < 10*time.Second || ttl > 3650*24*time.Hour:
		return q, yamlfile.Fieldf("certificate_ttl", "is from 10s to 3650d")
	}
	return q, nil
}

func isDomain(text string) bool {
	canonical, err := policy.CanonicalHost(text)
	_, notAddress := netip.ParseAddr(text)
	return err == nil && canonical == text && notAddress != nil
}

func privateRanges(s node.Settings) (ranges []netip.Prefix, ok bool) {
	for _, text := range s.AllowPrivate {
		if address, err := netip.ParseAddr(text); err == nil {
			ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
		} else if prefix, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, prefix.Masked())
		} else if text != unset {
			return nil, false
		}
	}
	return ranges, len(ranges) <= maxPrivateRanges
}

const proxyByNameUsage = "ask the proxy for names, and trust it to keep them from leading inside your network"

func proxyURL(s node.Settings) (_ *url.URL, ok bool) {
	if s.Proxy == "" || s.Proxy == unset {
		return nil, true
	}
	proxy, err := url.Parse(s.Proxy)
	return proxy, err == nil && (proxy.Scheme == "http" || proxy.Scheme == "https") && proxy.Hostname() != ""
}

// merge puts what is given now over what a node remembers.
func merge(given, remembered node.Settings) node.Settings {
	s := given.Or(remembered)
	for _, value := range []*string{&s.Advertise, &s.Driver, &s.Proxy, &s.HTTPCert, &s.HTTPKey} {
		if *value == unset {
			*value = ""
		}
	}
	s.AllowPrivate = slices.DeleteFunc(slices.Clone(s.AllowPrivate), func(text string) bool { return text == unset })
	return s
}

func (f *nodeFlags) logger(cmd *cobra.Command, quiet slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: quiet}
	if f.verbose {
		options.Level = slog.LevelDebug
	}
	if wantJSON(cmd) {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}
