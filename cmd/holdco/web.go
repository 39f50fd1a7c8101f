//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
	"holdco/server"
	"holdco/ui"
)

func addWebFlags(flags *pflag.FlagSet, s *node.Settings) {
	flags.StringVar(&s.HTTPCert, "http-cert", "", "serve --http over TLS, with the certificate chain in this PEM `file`")
	flags.StringVar(&s.HTTPKey, "http-key", "", "the PEM `file` with that certificate's key")
	flags.StringSliceVar(&s.HTTPNames, "http-name", nil, "a host `name` that the UI answers to, besides addresses, localhost and the certificate's; may be repeated")
	flags.BoolFunc("http-insecure", "allow --http beyond loopback without TLS, so that tokens travel in the clear", func(value string) error {
		s.HTTPInsecure = new(value == "true")
		return yamlfile.OneOf("", value, "true", "false")
	})
}

// settleWeb checks the settings that were given, and puts them in the form in which a node remembers them.
func settleWeb(s *node.Settings, dir string) error {
	for _, path := range []*string{&s.HTTPCert, &s.HTTPKey} {
		if *path == "" || *path == unset || filepath.IsAbs(*path) {
			continue
		}
		var err error
		if *path, err = filepath.Abs(filepath.Join(dir, *path)); err != nil {
			return err
		}
	}
	for i, name := range s.HTTPNames {
		if s.HTTPNames[i] = strings.ToLower(name); !isDomain(s.HTTPNames[i]) {
			return usageerror.Errorf("--http-name %.80q is no host name; write it without a port, like holdco.example.com", name)
		}
	}
	return nil
}

// secureHTTP loads a server's certificate, and refuses to let tokens cross a network in the clear by accident.
// An agent's port takes no token.
func (n *localNode) secureHTTP() error {
	s := n.settings
	n.httpNames = slices.DeleteFunc(slices.Clone(s.HTTPNames), func(name string) bool { return name == unset })
	switch allowed := s.HTTPInsecure != nil && *s.HTTPInsecure; {
	case n.folder.Role != pki.Server:
	case (s.HTTPCert == "") != (s.HTTPKey == ""):
		return usageerror.Errorf("--http-cert and --http-key go together; give both, or %s for both", unset)
	case s.HTTPCert != "":
		pair, err := tls.LoadX509KeyPair(s.HTTPCert, s.HTTPKey)
		if err != nil {
			return usageerror.Errorf("--http-cert and --http-key can't be used: %w", err)
		}
		for _, name := range pair.Leaf.DNSNames {
			n.httpNames = append(n.httpNames, strings.ToLower(name))
		}
		n.ports.SecureHTTP(pair)
	case !allowed && !n.ports.HTTP.Addr().(*net.TCPAddr).IP.IsLoopback():
		return usageerror.Errorf("--http %s is open beyond this machine, so tokens would travel in the clear; "+
			"give --http-cert and --http-key, or --http-insecure on a network that you trust", s.HTTP)
	}
	return nil
}

func (n *localNode) servePages(conn grpc.ClientConnInterface, now func() time.Time) (_ server.Pages, err error) {
	n.pages, err = ui.New(ui.Config{Conn: conn, Secret: n.folder.Identity.SealKey, Names: n.httpNames, Now: now})
	return n.pages, err
}

// signInLink lets whoever follows it first into the UI, as an admin.
func (e *embedded) signInLink() field {
	path := e.server.pages.Invite(func(ctx context.Context) (string, error) {
		reply, err := e.client.CreateToken(ctx, &api.CreateTokenRequest{Role: "admin", Ttl: durationpb.New(ui.SessionLife)})
		return reply.GetToken(), err
	})
	return field{"UI", e.server.ports.HTTPURL() + path + " (signs in once)"}
}
