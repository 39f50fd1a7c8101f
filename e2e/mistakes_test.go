package e2e

import (
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/need"
	"holdco/internal/token"
)

// These tests check that a user's mistakes get clear errors, and leave nothing broken.

func TestBadFirmFile(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	for _, c := range []struct {
		old, new string
		status   int
		want     []string
	}{
		{"budget: 1M", "budgit: 1M", 2, []string{"firm.yaml:4:", "budgit", `"budget"`}},
		{"budget: 1M", "budget: lots", 2, []string{"firm.yaml:4:", "lots"}},
		{"isolation: namespace", "isolation: namespase", 2, []string{"firm.yaml:9:", `"namespace"`}},
		{"news-portal", "news-portl", 2, []string{"firm.yaml:8:", "news-portal"}},
		{"ceo: {name: Ines}", "ceo: {name: Ines", 2, []string{"firm.yaml:"}},
		{"playbook/news-portal", "anthropic/some-model", 1, []string{"needs a key", "holdco secret set anthropic --host api.anthropic.com"}},
		{"isolation: namespace", "isolation: vm", 1, []string{`no image named "debian"`, "holdco image build"}},
	} {
		server.holdco("firm", "start", firmFile(t, c.old, c.new), "--wait").refused(c.status, c.want...)
	}
	for _, list := range []string{"firm", "sandbox", "secret"} {
		if got := server.holdco(list, "list", "--json").ok(); got != "[]" {
			t.Errorf("a refused firm left this %s: %s", list, got)
		}
	}
}

func TestBadTokens(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	m := local(t)
	server, stranger := m.initServer("s1"), m.initServer("s2")
	create := func(of *daemon, flags ...string) string {
		return of.holdco(append([]string{"token", "create", "--role"}, flags...)...).ok()
	}
	changed := func(text string, change func(*token.Token)) string {
		parsed, err := token.Parse(text)
		check(t, err)
		change(&parsed)
		return parsed.Encode()
	}
	good, dir := create(server, "agent", "--uses", "1"), dataDir(t)
	joining := func(dir, name, text string) []string {
		return slices.Concat([]string{"agent", "join", text, "--name", name, "--data-dir", dir, "--driver", "namespace"}, m.ports("agent"))
	}
	m.holdco(joining(dir, "a", "not-a-token")...).refused(2, "holdco token create")
	m.holdco(joining(dir, "a", good[:len(good)-5])...).refused(2, "token")
	m.holdco(joining(dir, "a", create(server, "viewer"))...).refused(2, "viewer", "holdco token create --role agent")
	m.holdco(joining(dir, "a", create(server, "agent", "--ttl", "1ms"))...).refused(1, "expired", "holdco token create --role agent")
	m.holdco(joining(dir, "a", changed(good, func(t *token.Token) { t.Secret[0]++ }))...).refused(1, "does not know the token", "holdco token create")
	m.holdco(joining(dir, "a", changed(create(stranger, "agent"), func(t *token.Token) { t.Servers = []string{server.loggedAddress("listen")} }))...).
		refused(1, "another cluster")
	if hosts := server.status().Hosts; len(hosts) > 0 {
		t.Fatalf("a bad token made the hosts %v", hosts)
	}

	// The failed attempts have neither damaged the data folder nor used up the good token.
	m.node(dir, joining(dir, "a", good)...)
	m.holdco(joining(dataDir(t), "b", good)...).refused(1, "used up", "holdco token create --role agent")
	m.holdco(joining(dataDir(t), "a", create(server, "agent"))...).refused(1, "named a already", "--name")
	m.with("HOLDCO_TOKEN="+create(server, "agent")).holdco("status").refused(1, "holdco token create --role admin")
	m.with("HOLDCO_TOKEN="+create(server, "admin", "--ttl", "1ms")).holdco("status").refused(1, "expired")
}

func TestTakenPort(t *testing.T) {
	t.Parallel()
	m := local(t)
	holder, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer holder.Close()
	taken, dir := holder.Addr().String(), dataDir(t)
	for _, flag := range []string{"--listen", "--http", "--site"} {
		for _, command := range [][]string{{"server", "init"}, {"dev"}} {
			m.holdco(slices.Concat(command, m.ports("server"), []string{"--data-dir", dir, flag, taken})...).refused(1, taken, "in use", flag)
		}
	}
	server := m.node(dir, slices.Concat([]string{"server", "init"}, m.ports("server"))...)
	m.holdco("server", "run", "--data-dir", dir).refused(1, "another holdco is running", "--data-dir")

	oneUse := server.holdco("token", "create", "--role", "server", "--uses", "1").ok()
	joining := slices.Concat([]string{"server", "join", oneUse, "--name", "s2"}, m.ports("server"))
	second := dataDir(t)
	m.holdco(slices.Concat(joining, []string{"--data-dir", second, "--listen", taken})...).refused(1, taken, "in use", "--listen")
	joined := m.node(second, joining...)

	// A flag's value is not saved in the data folder if the node fails to start with it.
	joined.stop()
	m.holdco("server", "run", "--data-dir", second, "--http", taken).refused(1, taken)
	m.node(second, "server", "run", "--listen", joined.loggedAddress("listen"))
}

func TestSandboxThatNoHostFits(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	server.holdco("firm", "start", scriptedFirm(t, loneCEO(""))).ok()
	eventually(t, "the firm says why it waits", func() bool { return server.firm("harbor-light").Reason != "" })
	contains(t, server.firm("harbor-light").Reason, "no hosts", "holdco agent join")
	m.join(server, "agent", "a", "--driver", "namespace")
	contains(t, server.holdco("firm", "steps", "harbor-light", "--follow").ok(), "waits: the cluster has no hosts", "Outcome goal_met")

	for name, c := range map[string]struct{ profile, cause, fix string }{
		"huge": {"isolation: namespace\nreserve: {memory: 900TiB}", "no host is large enough", "reserve.memory"},
		"vm":   {"isolation: vm", "no host offers `isolation: vm`", "name a weaker isolation"},
	} {
		r := server.holdco("sandbox", "create", name, "--profile", write(t, "profile.yaml", "name: p\n"+c.profile))
		if contains(t, r.stderr, c.cause, c.fix); r.status != 1 || strings.Count(r.stderr, c.cause) != 1 {
			t.Errorf("status %d and the message:\n%s", r.status, r.stderr)
		}
		if s := decode[sandbox](t, server.holdco("sandbox", "show", name, "--json").ok()); s.State != "waiting" {
			t.Errorf("the sandbox is %+v", s)
		}
		server.holdco("sandbox", "rm", name).ok()
	}
}

func TestNodeFlags(t *testing.T) {
	t.Parallel()
	m, dir := local(t), dataDir(t)
	m.holdco("server", "run", "--data-dir", dir).refused(1, "belongs to no cluster", "holdco server init")
	m.holdco("server", "init", "--data-dir", dir, "--name", "My Server").refused(2, "--name", `"my-server"`)
	m.holdco("agent", "run", "--data-dir", dir, "--driver", "docker").refused(2, "--driver", "namespace")
	m.holdco("agent", "run", "--data-dir", dir, "--label", "east").refused(2, "--label", "zone=east")
	m.holdco("server", "init", "--data-dir", dir, "--config", write(t, "node.yaml", "name: s1\nlisten_: x")).refused(2, "node.yaml:2:", `"listen"`)

	config := write(t, "node.yaml", "name: from-file\nlisten: 127.0.0.1:0\nhttp: 127.0.0.1:0\nsite: 127.0.0.1:0\nsite_domain: file.example")
	m.node(dir, "server", "init", "--config", config, "--site-domain", "flag.example").stop()
	m.holdco("server", "init", "--data-dir", dir).refused(1, "holds a cluster already", "holdco server run")
	m.holdco("server", "run", "--data-dir", dir, "--name", "other").refused(2, "from-file", "--name")
	m.holdco("agent", "run", "--data-dir", dir).refused(1, "data folder of server from-file")
	server := m.node(dir, "server", "run")
	f := decode[firm](t, server.holdco("firm", "start", firmFile(t), "--json").ok())
	if leader := server.status().Leader; leader != "from-file" || !strings.HasPrefix(f.SiteURL, "http://harbor-light.flag.example:") {
		t.Errorf("the leader is %s, and the site is at %s", leader, f.SiteURL)
	}
}

func TestHostThatCannotMakeNamespaces(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	m := local(t)
	server := m.initServer("s1")
	// Imitate a host that forbids user namespaces, by setting their limit to 0. That is done inside a new user namespace, so the
	// real machine's limit is unchanged.
	limited := m.with()
	ids := 1
	if os.Geteuid() == 0 {
		ids = math.MaxInt32 // Root runs sandboxes as other users, so their ids must be mapped too.
	}
	limited.attr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, GidMappingsEnableSetgroups: ids > 1,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: ids}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: ids}}}
	limited.prefix = []string{"sh", "-c", `echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"`, "sh"}
	dir := dataDir(t)
	joining := slices.Concat([]string{"agent", "join", server.holdco("token", "create", "--role", "agent", "--uses", "1").ok(), "--data-dir", dir}, m.ports("agent"))
	for _, command := range [][]string{joining, {"demo", "--exit"}, append([]string{"dev", "--data-dir", dataDir(t)}, m.ports("server")...)} {
		limited.holdco(command...).refused(1, "can't make the user namespaces", "sysctl -w user.max_user_namespaces")
	}
	limited.holdco("run", "--", "true").refused(125, "can't make the user namespaces", "sysctl -w user.max_user_namespaces")
	_, found := limited.holdco("doctor", "--json").doctor(1)
	contains(t, found["namespaces"].Fix, "sysctl -w user.max_user_namespaces")
	m.node(dir, joining...) // The failed join has not used up the token.
}
