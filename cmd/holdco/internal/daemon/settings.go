//go:build linux

package daemon

import (
	"cmp"
	"crypto/tls"
	"encoding"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdco/internal/drivertable"
	"holdco/internal/names"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

const (
	MaxPrivateRanges   = 256
	DefaultMinFreeDisk = "128MiB"
	// Unset is the value of a flag that makes a node forget the flag's saved value.
	Unset = "none"
)

// LoadSettings checks the settings from the command line, and fills in the rest from configFile if that is not empty.
func LoadSettings(s node.Settings, configFile string) (node.Settings, error) {
	if err := checkSettings(s); err != nil {
		return s, usageerror.Errorf("--%s: %s", strings.ReplaceAll(strings.Replace(err.Key, "labels", "label", 1), "_", "-"), err.Msg)
	}
	if err := normalizeHTTP(&s, ""); err != nil || configFile == "" {
		return s, err
	}
	var fromFile node.Settings
	file, err := yamlfile.Load(configFile, &fromFile)
	if err != nil {
		return s, err
	}
	if err := checkSettings(fromFile); err != nil {
		return s, file.Locate(err)
	}
	err = normalizeHTTP(&fromFile, filepath.Dir(configFile))
	return s.Or(fromFile), err
}

func checkSettings(s node.Settings) *yamlfile.FieldError {
	fail := func(field, msg string) *yamlfile.FieldError { return &yamlfile.FieldError{Key: field, Msg: msg} }
	if err := names.Check("node", cmp.Or(s.Name, "default")); err != nil {
		return fail("name", err.Error())
	}
	if s.Driver != "" && s.Driver != Unset && !slices.Contains(drivertable.Names, s.Driver) {
		return fail("driver", "this version has no driver "+yamlfile.Quote(s.Driver)+"; use "+strings.Join(drivertable.Names, " or "))
	}
	if domain := cmp.Or(s.SiteDomain, "localhost"); !isDomain(domain) {
		return fail("site_domain", yamlfile.Quote(domain)+" is no domain; write it in lowercase and without a port, like sites.example.com")
	}
	_, err := parseQuantities(s)
	if err == nil {
		err = policy.CheckLabels("labels", s.Labels)
	}
	if field, ok := errors.AsType[*yamlfile.FieldError](err); ok {
		return field
	}
	if _, ok := ParsePrivateRanges(s.AllowPrivate); !ok {
		return fail("allow_private", "give up to 256 ranges, each written like 10.20.0.0/16 or 192.168.1.7")
	}
	if _, ok := ParseProxy(s.Proxy); !ok { // The error does not quote the URL, which may hold a password.
		return fail("proxy", "this is not a proxy's URL; write it like http://proxy.example.com:3128")
	}
	return nil
}

// quantities holds the parsed values of the settings that are numbers.
type quantities struct {
	certificateTTL                          yamlfile.Duration
	reserveCPUs                             float64
	reserveMemory, reserveDisk, minFreeDisk yamlfile.Size
}

func parseQuantities(s node.Settings) (q quantities, err error) {
	for _, setting := range []struct {
		key, text string
		into      encoding.TextUnmarshaler
	}{
		{"certificate_ttl", cmp.Or(s.CertificateTTL, "90d"), &q.certificateTTL}, {"min_free_disk", cmp.Or(s.MinFreeDisk, DefaultMinFreeDisk), &q.minFreeDisk},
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

// ParsePrivateRanges parses the values of --allow-private, each of which is a range or a single address.
func ParsePrivateRanges(values []string) (ranges []netip.Prefix, ok bool) {
	for _, text := range values {
		if address, err := netip.ParseAddr(text); err == nil {
			ranges = append(ranges, netip.PrefixFrom(address, address.BitLen()))
		} else if prefix, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, prefix.Masked())
		} else if text != Unset {
			return nil, false
		}
	}
	return ranges, len(ranges) <= MaxPrivateRanges
}

// ParseProxy parses the value of --proxy. The URL is nil if no proxy is set.
func ParseProxy(value string) (_ *url.URL, ok bool) {
	if value == "" || value == Unset {
		return nil, true
	}
	proxy, err := url.Parse(value)
	return proxy, err == nil && (proxy.Scheme == "http" || proxy.Scheme == "https") && proxy.Hostname() != ""
}

// merge overrides a node's saved settings with the given settings, and clears Advertise, Driver, Proxy, HTTPCert,
// HTTPKey and AllowPrivate if they are given as Unset.
func merge(given, saved node.Settings) node.Settings {
	s := given.Or(saved)
	for _, value := range []*string{&s.Advertise, &s.Driver, &s.Proxy, &s.HTTPCert, &s.HTTPKey} {
		if *value == Unset {
			*value = ""
		}
	}
	s.AllowPrivate = slices.DeleteFunc(slices.Clone(s.AllowPrivate), func(text string) bool { return text == Unset })
	return s
}

// normalizeHTTP puts the HTTP settings in the form in which they are saved: host names in lowercase, and the paths of the
// certificate and its key absolute. A relative path starts at dir.
func normalizeHTTP(s *node.Settings, dir string) (err error) {
	for _, path := range []*string{&s.HTTPCert, &s.HTTPKey} {
		if *path == "" || *path == Unset || filepath.IsAbs(*path) {
			continue
		}
		if *path, err = filepath.Abs(filepath.Join(dir, *path)); err != nil {
			return err
		}
	}
	for i, name := range s.HTTPNames {
		s.HTTPNames[i] = strings.ToLower(name)
		if !isDomain(s.HTTPNames[i]) {
			return usageerror.Errorf("--http-name %.80q is no host name; write it without a port, like holdco.example.com", name)
		}
	}
	return nil
}

// secureHTTP loads the certificate of a server's HTTP port. Without a certificate, it refuses a port beyond loopback
// unless --http-insecure is set, so that tokens never cross a network unencrypted by accident.
func (n *Node) secureHTTP() error {
	s := n.Settings
	n.httpNames = slices.DeleteFunc(slices.Clone(s.HTTPNames), func(name string) bool { return name == Unset })
	switch insecure := s.HTTPInsecure != nil && *s.HTTPInsecure; {
	case n.Folder.Role != pki.Server: // An agent's HTTP port takes no tokens.
	case (s.HTTPCert == "") != (s.HTTPKey == ""):
		return usageerror.Errorf("--http-cert and --http-key go together; give both, or %s for both", Unset)
	case s.HTTPCert != "":
		pair, err := tls.LoadX509KeyPair(s.HTTPCert, s.HTTPKey)
		if err != nil {
			return usageerror.Errorf("--http-cert and --http-key can't be used: %w", err)
		}
		for _, name := range pair.Leaf.DNSNames {
			n.httpNames = append(n.httpNames, strings.ToLower(name))
		}
		n.Ports.SecureHTTP(pair)
	case !insecure && !n.Ports.HTTP.Addr().(*net.TCPAddr).IP.IsLoopback():
		return usageerror.Errorf("--http %s is open beyond this machine, so tokens would travel in the clear; "+
			"give --http-cert and --http-key, or --http-insecure on a network that you trust", s.HTTP)
	}
	return nil
}
