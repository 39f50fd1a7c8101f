//go:build full

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"holdco/internal/testenv/need"
)

// background runs another program until the test ends.
func (m *machine) background(program string, args ...string) {
	cmd := m.command(m.t.Context(), need.Tool(m.t, program), args...)
	cmd.Dir = m.t.TempDir()
	m.start(cmd)
	m.t.Cleanup(func() { _ = cmd.Wait() }) // The error only says that the program was killed.
}

func (m *machine) awaitPort(port int) {
	eventually(m.t, fmt.Sprint("port ", port, " is open"), func() bool {
		conn, err := m.dial(m.t.Context(), "tcp", fmt.Sprint(m.address, ":", port))
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

func TestPrometheusFindsAndScrapesEveryNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.user.runFirm(firmFile(t), 0)
	config := write(t, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 2s}
scrape_configs:
  - job_name: holdco
    http_sd_configs:
      - url: http://%s:7480/v1/targets
        authorization: {type: Bearer, credentials: %s}
`, f.servers[1].address, f.user.holdco("token", "create", "--role", "viewer").ok()))
	f.user.background("prometheus", "--config.file="+config, "--storage.tsdb.path=data", "--web.listen-address=:9090")
	f.user.awaitPort(9090)
	for query, want := range map[string]string{
		`sum(up{role="server"})`: "3", `sum(up{role="agent"})`: "3", `sum(holdco_raft_leader)`: "1", `sum(holdco_agent_lease)`: "3",
		`max(holdco_firms{state="goal_met"})`: "1", `sum(holdco_scheduler_wait_seconds_count)`: "5", `sum(holdco_sandbox_start_seconds_count)`: "5",
	} {
		eventually(t, query+" is "+want, func() bool {
			_, answer := f.user.fetch(http.MethodGet, "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query), "")
			return strings.Contains(answer, `,"`+want+`"]`)
		})
	}
	for _, node := range machinesOf(f.servers, f.agents) {
		_, metrics := f.user.fetch(http.MethodGet, "http://"+node.address+":7480/metrics", "")
		if r := f.user.run(metrics, need.Tool(t, "promtool"), "check", "metrics"); r.ok()+r.stderr != "" || strings.Contains(metrics, "harbor-light") {
			t.Errorf("promtool says %q, or a label names a firm", r.stderr)
		}
	}
}

func TestBlobsInABucket(t *testing.T) {
	t.Parallel()
	lan := newNetwork(t)
	store := lan.machine()
	keys := []string{"AWS_ACCESS_KEY_ID=made-up-id", "AWS_SECRET_ACCESS_KEY=made-up-key"}
	identities := write(t, "s3.json", `{"identities": [{"name": "holdco", "credentials": [{"accessKey": "made-up-id", "secretKey": "made-up-key"}], "actions": ["Admin", "Read", "Write", "List"]}]}`)
	store.background("weed", "server", "-dir=.", "-ip="+store.address, "-master.volumeSizeLimitMB=64", "-volume.max=20", "-s3", "-s3.config="+identities)
	store.awaitPort(8333)
	s3, err := minio.New(store.address+":8333", &minio.Options{Creds: credentials.NewStaticV4("made-up-id", "made-up-key", ""), Transport: &http.Transport{DialContext: store.dial}})
	check(t, err)
	eventually(t, "the bucket is made", func() bool { return s3.MakeBucket(t.Context(), "blobs", minio.MakeBucketOptions{}) == nil })
	address := "http://" + store.address + ":8333/blobs/holdco"

	m, dir := lan.machine(), dataDir(t)
	m.with(keys[0], "AWS_SECRET_ACCESS_KEY=wrong").holdco("server", "init", "--data-dir", dir, "--s3", address).refused(1, "can't be used", "AWS_SECRET_ACCESS_KEY")
	first := m.with(keys...).node(dir, "server", "init", "--name", "s1", "--s3", address)
	lan.machine().join(first, "agent", "a")
	f, _ := first.runFirm(firmFile(t), 0)

	first.metGoal(f, "namespace")

	// A server that joins later must serve every blob from the bucket, with none on its own disk.
	second := lan.machine().with(keys...).join(first, "server", "s2")
	first.holdco("server", "remove", "s1").ok()
	first.stop()
	for _, path := range second.blobs() {
		check(t, os.Remove(path))
	}
	f.SiteURL = "http://harbor-light." + second.loggedAddress("site") + "/"
	second.metGoal(f, "namespace")

	// A blob that is damaged in the bucket is repaired from a server's cache, and the damaged copy is never served.
	digest := decode[struct{ Blob struct{ Digest string } }](t, second.holdco("firm", "drive", f.Name, f.BoardPack, "--json").ok()).Blob.Digest[len("sha256:"):]
	pack := "holdco/" + decode[struct {
		ClusterID string `json:"cluster_id"`
	}](t, second.holdco("status", "--json").ok()).ClusterID + "/" + digest
	spoil := func() {
		_, err := s3.PutObject(t.Context(), "blobs", pack, strings.NewReader("wrong"), 5, minio.PutObjectOptions{})
		check(t, err)
	}
	spoil()
	if second.checkBlobs()[0].Repaired != 1 {
		t.Error("the bucket's copy was not repaired")
	}
	spoil()
	check(t, os.Remove(filepath.Join(second.dir, "blobs", digest)))
	second.holdco("firm", "drive", f.Name, f.BoardPack).refused(1, "good copy")
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	need.Root(t)
	small := func() (dir string, fill func() (free func())) {
		dir = t.TempDir()
		check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=100m"))
		t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
		return dir, func() func() {
			filler := filepath.Join(dir, "filler")
			if os.WriteFile(filler, make([]byte, 101<<20), 0o600) == nil {
				t.Fatal("the disk did not fill")
			}
			return func() { check(t, os.Remove(filler)) }
		}
	}
	m := local(t)
	dir, fill := small()
	server := m.node(dir, append([]string{"server", "init", "--name", "s1"}, m.ports("server")...)...)
	server.startFirmWithReference("before", "the first brief").ok()
	free := fill()
	server.startFirmWithReference("during", "the second brief").refused(1, "disk of server s1 is nearly full", dir)
	contains(t, server.holdco("firm", "drive", "before", "board/brief.txt").ok(), "the first brief")
	if response, text := server.fetch(http.MethodGet, "http://"+server.loggedAddress("http")+"/healthz", ""); response.StatusCode == http.StatusOK {
		t.Errorf("it calls itself healthy: %s", text)
	}
	free()
	server.startFirmWithReference("during", "the second brief").ok()

	// With other servers to take over, clients don't notice the full disk.
	second := m.join(server, "server", "s2")
	m.join(server, "server", "s3")
	free = fill()
	second.startFirmWithReference("after", "the third brief").ok()
	if firms := decode[[]firm](t, second.holdco("firm", "list", "--json").ok()); len(firms) != 3 || second.status().Leader == "s1" {
		t.Errorf("the firms are %v, or the full server still leads", firms)
	}
	free()
	second.awaitHealthy(3, 0)
	second.holdco("blob", "check").ok()
	server.blobWith("the third brief")
}
