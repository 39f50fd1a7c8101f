//go:build full

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// nomadConfig keeps Nomad from contacting anything beyond loopback, and sets its capacity so that all tasks fit. Nomad is run with
// no PATH, so it can't run df and believes that it has no disk space. Reserving a negative amount of disk gives it some.
const nomadConfig = `
data_dir = %q
bind_addr = "127.0.0.1"
log_level = "warn"
disable_update_check = true
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
server {
  enabled          = true
  bootstrap_expect = 1
}
client {
  enabled           = true
  network_interface = "lo"
  cpu_total_compute = 100000
  gc_max_allocs     = 1000
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100
  reserved { disk = -100000 }
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault,storage"
    "driver.allowlist"     = "raw_exec"
  }
}
plugin "raw_exec" {
  config { enabled = true }
}
`

// startNomad starts Nomad. The function that it returns gives a fleet on that Nomad, whose tasks collect logs (Nomad's default)
// only if logs is true. Nomad runs as the user nobody, who can't create cgroups, so it spends no time on them.
func startNomad(t *testing.T, program string) func(logs bool) fleet {
	const nobody = 65534
	dir, err := os.MkdirTemp("", "nomad") // The user nobody can't enter t.TempDir's parent.
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	config := filepath.Join(dir, "nomad.hcl")
	check(t, os.WriteFile(config, fmt.Appendf(nil, nomadConfig, filepath.Join(dir, "data")), 0o644))
	check(t, os.Chown(dir, nobody, nobody))
	cmd := command(nil, program, "agent", "-config", config)
	cmd.Dir, cmd.SysProcAttr.Credential = dir, &syscall.Credential{Uid: nobody, Gid: nobody}
	agent := spawn(t, cmd)
	endTasksWithRow(t, agent)
	fmt.Println("Nomad", agent.await(`Version: (\S+)`))
	eventually(t, "a ready Nomad client", func() bool {
		var nodes []struct{ Status string }
		return callNomad(http.MethodGet, "nodes", nil, &nodes) == nil && len(nodes) == 1 && nodes[0].Status == "ready"
	})
	type object = map[string]any
	jobs := 0
	return func(logs bool) fleet {
		var id string
		fill := func() {
			jobs++
			id = fmt.Sprint("hundred-", jobs)
			task := object{
				"Name": "task", "Driver": "raw_exec", "Config": object{"command": hundredTask[0], "args": hundredTask[1:]},
				"Resources": object{"CPU": 10, "MemoryMB": 16}, "LogConfig": object{"Disabled": !logs, "MaxFiles": 1, "MaxFileSizeMB": 1},
			}
			group := object{"Name": "all", "Count": hundred, "Tasks": []object{task}, "EphemeralDisk": object{"SizeMB": 16}}
			check(t, callNomad(http.MethodPost, "jobs", object{"Job": object{"ID": id, "Type": "batch", "TaskGroups": []object{group}}}, new(any)))
			var job struct {
				Summary map[string]struct{ Running, Failed int }
			}
			for began := time.Now(); job.Summary["all"].Running < hundred; time.Sleep(hundredPoll) {
				check(t, callNomad(http.MethodGet, "job/"+id+"/summary", nil, &job))
				if job.Summary["all"].Failed > 0 || time.Since(began) > waitTimeout {
					t.Fatalf("Nomad's tasks did not all start: %+v", job)
				}
			}
		}
		return fleet{agent, fill, func() { check(t, callNomad(http.MethodDelete, "job/"+id+"?purge=true", nil, new(any))) }}
	}
}

func callNomad(method, path string, body, reply any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, "http://127.0.0.1:4646/v1/"+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return json.Unmarshal(text, reply)
}
