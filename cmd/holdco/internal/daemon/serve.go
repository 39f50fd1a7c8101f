//go:build linux

package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"holdco/blobstore"
	"holdco/internal/join"
	"holdco/internal/pki"
	"holdco/internal/token"
	"holdco/internal/usageerror"
	"holdco/server"
)

// UseBucket makes a new cluster keep its blobs in the S3 bucket at url, and checks that the bucket works. It does
// nothing if url is empty.
func (n *Node) UseBucket(ctx context.Context, url string) error {
	if url == "" {
		return nil
	}
	remote, err := blobstore.OpenBucket(url, "new-cluster")
	if err != nil {
		return usageerror.Errorf("--s3: %w", err)
	}
	n.Folder.Bucket = url
	return remote.Check(ctx)
}

// Enrol binds the node's ports and probes an agent's drivers. Then it creates a cluster if verb is "init", or joins a
// cluster with joinToken if verb is "join". With the verb "run", the node must be a member already.
func (n *Node) Enrol(ctx context.Context, verb string, joinToken token.Token) error {
	role, servers := n.Folder.Role, n.Folder.Servers
	switch {
	case verb == "join":
		servers = joinToken.Servers
	case verb == "run" && !n.Folder.Member():
		start := map[string]string{pki.Server: "`holdco server init` or ", pki.Agent: ""}[role]
		return fmt.Errorf("%s belongs to no cluster; pass this %s's --data-dir, or start it the first time with %s`holdco %[2]s join TOKEN`", n.Folder.Dir, role, start)
	case n.Folder.CertificateExpired():
		return errors.New("this host's certificate expired while it was away; run `holdco agent join TOKEN` on the same --data-dir, with a new token")
	}
	if err := n.Bind(servers); err != nil {
		return err
	}
	if role == pki.Agent {
		if err := n.ProbeDrivers(ctx, false); err != nil {
			return err
		}
	}
	switch verb {
	case "init":
		return server.Init(n.Folder, n.Address)
	case "join":
		return join.Cluster(ctx, n.Folder, joinToken)
	}
	return nil
}

// Serve runs an enrolled node until ctx ends or the server fails.
func (n *Node) Serve(ctx context.Context) (err error) {
	if n.Folder.Role == pki.Server {
		if err := n.SaveServer(); err != nil { // Commands on this machine read the server's port from its folder.
			return err
		}
	}
	if err := notifySystemd(); err != nil {
		n.log.Warn("systemd was not told of the start", "cause", err)
	}
	attrs := []any{"listen", n.Ports.TLS.Addr().String(), "advertise", n.Address, "http", n.Ports.HTTP.Addr().String(), "data_dir", n.Folder.Dir}
	if n.Folder.Role == pki.Server {
		attrs = append(attrs, "site", n.Ports.Site.Addr().String())
		server.TuneGC()
		err = n.RunServer(ctx)
	} else {
		attrs = append(attrs, "drivers", n.reportDrivers())
		err = n.RunAgent(ctx, false)
	}
	if ctx.Err() == nil {
		if err != nil {
			return err
		}
		n.log.Info("ready", attrs...)
	}
	select {
	case err := <-n.Failed:
		return err
	case <-ctx.Done():
	}
	n.log.Info("stopping; if no leader answers, this takes some seconds")
	return nil
}

// notifySystemd tells systemd that the node has started. It is called without waiting for a leader. An election needs a majority of
// the servers, so waiting would hold up this machine's boot until other machines were up.
func notifySystemd() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "READY=1")
	return errors.Join(err, conn.Close())
}

// reportDrivers returns the names of the drivers that work so far, and logs why the others don't.
func (n *Node) reportDrivers() (names []string) {
	offered, problems := n.Drivers.Report()
	for _, d := range offered {
		names = append(names, d.GetName())
	}
	for name, problem := range problems {
		n.log.Info("a driver is not on offer", "driver", name, "cause", problem)
	}
	return names
}
