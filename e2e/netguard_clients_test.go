//go:build full

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"holdco/internal/testenv/need"
)

// Guests trust netguard's CA, but not the test sites' own certificate. So any client that gets an answer was intercepted by
// netguard.
func TestRealClientsWorkThroughInterception(t *testing.T) {
	t.Parallel()
	w := newGuardWorld(t, "namespace")
	w.serveKeyCheck()
	box := w.sandbox("clients", "rules: [{action: allow, net: api.test}, {action: allow, net: other.test, methods: GET}]")
	client := func(name, tool string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			need.Tool(t, "/usr/bin/"+tool)
			test(t)
		})
	}
	for _, c := range []struct{ name, tool, script, want string }{
		{"curl", "curl", `curl -sS -H "X-Api-Key: $KEY" https://api.test/key`, "HTTP/2.0 right=true"},
		{"Python", "python3", pythonClient, "right=true"},
		{"Node", "node", `node -e 'fetch("https://api.test/key", {headers: {"X-Api-Key": process.env.KEY}}).then(r => r.text()).then(console.log)'`, "right=true"},
		{"Java", "javac", javaClient, "right=true"},
	} {
		client(c.name, c.tool, func(t *testing.T) { contains(t, box.bash(t, "", c.script).ok(), c.want) })
	}
	client("git", "git", box.pushAndClone)
	client("apt", "apt-get", box.fetchPackage)
	client("stream", "curl", box.readFirstEvent)
	client("Go", "cat", box.runGoClients)
	if slices.ContainsFunc(w.events("--kind", "net"), func(e event) bool { return !e.has("action=allow intercepted=true") }) {
		t.Errorf("not all was allowed and intercepted:\n%s", w.holdco("events", "--kind", "net").ok())
	}
}

// pythonClient uses the strict checks of certificates that are the default from Python 3.13 on.
const pythonClient = `python3 - <<'END'
import os, ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
request = urllib.request.Request("https://api.test/key", headers={"X-Api-Key": os.environ["KEY"]})
print(urllib.request.urlopen(request, context=context).read().decode())
END`

const javaClient = `cat > Fetch.java <<'END'
import java.net.URI;
import java.net.http.*;
public class Fetch {
	public static void main(String[] args) throws Exception {
		var request = HttpRequest.newBuilder(URI.create("https://api.test/key")).header("X-Api-Key", System.getenv("KEY")).build();
		System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
	}
}
END
java Fetch.java`

func (g *guardedSandbox) pushAndClone(t *testing.T) {
	repository := t.TempDir()
	git := func(args ...string) string {
		return g.outside.run("", "git", append([]string{"-C", repository}, args...)...).ok()
	}
	git("init", "--bare", "-b", "main")
	git("config", "core.compression", "0")
	g.sites.HandleFunc("api.test/repo.git/", func(out http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != g.key {
			out.Header().Set("WWW-Authenticate", "Basic")
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		service, reply, args := filepath.Base(r.URL.Path), "result", []string{"--stateless-rpc", repository}
		if r.Method == http.MethodGet {
			service, reply, args = r.FormValue("service"), "advertisement", append(args, "--advertise-refs")
		}
		out.Header().Set("Content-Type", "application/x-"+service+"-"+reply)
		if line := "# service=" + service + "\n"; r.Method == http.MethodGet {
			fmt.Fprintf(out, "%04x%s0000", len(line)+4, line)
		}
		cmd := exec.CommandContext(r.Context(), "git", append([]string{strings.TrimPrefix(service, "git-")}, args...)...)
		cmd.Stdin, cmd.Stdout, cmd.Env = r.Body, out, g.outside.env
		if err := cmd.Run(); err != nil {
			t.Errorf("%s: %v", service, err)
		}
	})
	commit := g.bash(t, "", `git config --global core.compression 0; git config --global user.name A; git config --global user.email a@example.com
		git init -qb main pushed; cd pushed; head -c 200M /dev/urandom > big; git add big; git commit -qm Big
		git push -q "https://git:$KEY@api.test/repo.git" main; cd ..; rm -rf pushed
		git clone -q --bare "https://git:$KEY@api.test/repo.git" cloned; git -C cloned rev-parse main; rm -rf cloned`).ok()
	if got, size := git("rev-parse", "main"), git("cat-file", "-s", "main:big"); got != commit || size != fmt.Sprint(200<<20) {
		t.Errorf("the server has %s with %s bytes, and the clone %s", got, size, commit)
	}
}

// aptClient fetches a package. The sandbox has the host's apt but none of its state, so the script keeps that in the workspace.
const aptClient = `mkdir -p apt/{etc/apt/{apt.conf.d,preferences.d},var/lib/apt/lists/partial,var/cache/apt/archives/partial}
echo 'deb [trusted=yes] https://other.test/mirror ./' > apt/etc/apt/sources.list
echo "Dir \"$PWD/apt\";" > apt/config
export APT_CONFIG=$PWD/apt/config
apt-get update --error-on=any && apt-get download greeting && dpkg-deb -x greeting_*.deb unpacked && cat unpacked/greeting`

func (g *guardedSandbox) fetchPackage(t *testing.T) {
	mirror := t.TempDir()
	g.outside.run("", "sh", "-ec", `cd "$1"; mkdir -p -m 755 source/DEBIAN; echo hello from the mirror > source/greeting
		printf 'Package: greeting\nVersion: 1.0+a~b\nArchitecture: all\nMaintainer: A <a@example.com>\nDescription: A test\n' > source/DEBIAN/control
		deb=greeting_1.0+a~b_all.deb; dpkg-deb -b source $deb
		{ cat source/DEBIAN/control; printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n' $deb $(wc -c < $deb) "$(sha256sum $deb)"; } | gzip > Packages.gz`, "sh", mirror).ok()
	g.sites.Handle("other.test/mirror/", http.StripPrefix("/mirror", http.FileServer(http.Dir(mirror))))
	contains(t, g.bash(t, "", aptClient).ok(), "hello from the mirror")
}

func (g *guardedSandbox) readFirstEvent(t *testing.T) {
	heard := make(chan struct{})
	g.sites.HandleFunc("api.test/events", func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(out, "data: first\n\n")
		out.(http.Flusher).Flush()
		select {
		case <-heard:
			fmt.Fprint(out, "data: last\n\n")
		case <-r.Context().Done():
		}
	})
	g.sites.HandleFunc("api.test/heard", func(http.ResponseWriter, *http.Request) { close(heard) })
	contains(t, g.bash(t, "", `curl -sSN https://api.test/events | { read first; echo "$first"; curl -sS https://api.test/heard; cat; }`).ok(), "first", "last")
}

// goClientsName is the path to which the test's own binary is copied in a sandbox. Run by that name, it acts as the Go clients.
const goClientsName = "/workspace/go-clients"

func init() {
	if os.Args[0] != goClientsName {
		return
	}
	for _, client := range []func() error{viaHTTP2, viaGRPC, viaWebSocket} {
		if err := client(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	os.Exit(0)
}

func (g *guardedSandbox) runGoClients(t *testing.T) {
	calls := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(calls, health.NewServer())
	g.sites.Handle("api.test/grpc.health.v1.Health/", calls)
	g.sites.Handle("api.test/socket", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	self, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	contains(t, g.bash(t, string(self), "cat > "+goClientsName+"; chmod +x "+goClientsName+"; "+goClientsName).ok(),
		"HTTP/2.0 HTTP/2.0 right=true", "call: SERVING", "trailer: ", "NotFound", "stream: SERVING", "socket: ping")
}

func viaHTTP2() error {
	request, err := http.NewRequest(http.MethodGet, "https://api.test/key", nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Api-Key", os.Getenv("KEY"))
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	fmt.Println(reply.Proto, string(body))
	return err
}

func viaGRPC() error {
	conn, err := grpc.NewClient("api.test:443", grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, client := context.Background(), grpc_health_v1.NewHealthClient(conn)
	reply, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		return err
	}
	fmt.Println("call:", reply.GetStatus())
	_, err = client.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "missing"})
	fmt.Println("trailer:", err)
	stream, err := client.Watch(ctx, &grpc_health_v1.HealthCheckRequest{}) // This stream never ends.
	if err != nil {
		return err
	}
	reply, err = stream.Recv()
	fmt.Println("stream:", reply.GetStatus())
	return err
}

func viaWebSocket() error {
	conn, err := websocket.Dial("wss://api.test/socket", "", "https://api.test")
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprintln(conn, "ping")
	line, err := bufio.NewReader(conn).ReadString('\n')
	fmt.Print("socket: ", line)
	return err
}
