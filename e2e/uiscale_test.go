//go:build full

package e2e

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/specfile"
	"holdco/record"
)

// shipEvents joins the cluster as a host, and sends it count made-up connection events. A real sandbox's events are rate-limited,
// so it would take too long to make that many. The nth event has the port n, and every thousandth is a denial.
func shipEvents(server *daemon, host, firm string, count int) {
	t := server.t
	folder, err := node.Open(t.TempDir(), pki.Agent)
	check(t, err)
	defer folder.Close()
	folder.Settings.Name = host
	invitation, err := join.Parse(server.holdco("token", "create", "--role", "agent").ok(), pki.Agent)
	check(t, err)
	check(t, join.Cluster(t.Context(), folder, invitation))
	conn := rpc.Dial(invitation.Servers, rpc.Options{TLS: folder.Identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC), RetryTimeout: waitTimeout})
	defer conn.Close()
	label := wire.FirmLabel(firm, decode[struct{ ID string }](t, server.holdco("firm", "show", firm, "--json").ok()).ID)
	start, previous, batch := time.Now(), "", &wire.Events{}
	for n := 1; n <= count; n++ {
		detail, err := structpb.NewStruct(map[string]any{"action": map[bool]string{true: "deny", false: "allow"}[n%1000 == 0],
			"host": host + ".example", "port": n, "rule": "feeds", "layer": "role", "reason": "a made-up event"})
		check(t, err)
		data, err := proto.Marshal(&api.Event{Time: timestamppb.New(start.Add(time.Duration(n) * time.Second)), Host: host, Seq: uint64(n),
			Firm: label, Sandbox: firm + ".ines", Kind: "net", Detail: detail, Previous: previous})
		check(t, err)
		if previous, batch.Events = record.Hash(data), append(batch.Events, data); n%500 == 0 {
			_, err = wire.NewNodesClient(conn).AddEvents(t.Context(), batch)
			check(t, err)
			batch.Reset()
		}
	}
}

var nextLink = regexp.MustCompile(`rel="next" href="([^"]*)"`)

// walk follows a list's pages, and returns the distinct rows that match.
func (v *visitor) walk(path string, row *regexp.Regexp) (rows map[string]bool) {
	v.t.Helper()
	for rows = map[string]bool{}; ; {
		page := v.page(path)
		found := row.FindAllString(page, -1)
		if len(found) > 50 {
			v.t.Fatalf("%s has %d rows", path, len(found))
		}
		for _, text := range found {
			if rows[text] {
				v.t.Fatalf("%s repeats %s", path, text)
			}
			rows[text] = true
		}
		next := nextLink.FindStringSubmatch(page)
		if next == nil {
			return rows
		}
		path = html.UnescapeString(next[1])
	}
}

// With -v, this prints the times that docs/performance.md gives.
func TestUIPagesThroughALargeCluster(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s")
	client, err := api.Dial(t.Context(), api.Config{DataDir: server.dir})
	check(t, err)
	defer client.Close()
	var starting sync.WaitGroup
	for part := range 10 {
		starting.Go(func() {
			for n := range 50 {
				name := fmt.Sprintf("firm-%03d", 50*part+n)
				_, err := client.StartFirm(t.Context(), specfile.Demo(name))
				if err == nil && n%2 == 1 {
					_, err = client.CancelFirm(t.Context(), &api.Name{Name: name})
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	starting.Wait()
	shipEvents(server, "a", "firm-000", 50_000)
	shipEvents(server, "b", "firm-000", 50_000)

	v, run := server.visitor("http://"+server.loggedAddress("http"), "--role", "viewer"), "/firms/firm-000"
	for _, path := range []string{"/", "/?q=499", "/fleet", run, run + "/security/decisions", run + "/security/decisions?action=deny",
		run + "/security/decisions?kind=exec", run + "/vms/ines", run + "/people/ines", run + "/security/findings", run + "/timeline"} {
		began := time.Now()
		size := len(v.page(path))
		if t.Logf("%-50s %4d KiB in %4d ms", path, size>>10, time.Since(began).Milliseconds()); size > 128<<10 {
			t.Errorf("%s is too large", path)
		}
	}
	firm := regexp.MustCompile(`id="firm-firm-\d+"`)
	if all, cancelled := len(v.walk("/", firm)), len(v.walk("/?state=cancelled", firm)); all != 500 || cancelled != 250 {
		t.Errorf("the pages list %d firms, and %d that were cancelled", all, cancelled)
	}
	contains(t, v.page(run+"/security/decisions"), "b.example:50000", ".example:49999")
	denied := v.walk(run+"/security/decisions?action=deny", regexp.MustCompile(`[ab]\.example:\d+`))
	for event := range denied {
		if !strings.HasSuffix(event, "000") {
			t.Errorf("%s was not denied", event)
		}
	}
	if len(denied) != 100 {
		t.Errorf("the pages list %d denials", len(denied))
	}
}
