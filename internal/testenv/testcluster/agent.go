package testcluster

import (
	"context"
	"path/filepath"
	"sync"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/driver/namespace"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
	"holdco/office/host/foreman"
)

// Agent is a running agent.
type Agent struct {
	Ports *node.Ports
	// Stop stops the agent, and leaves its sandboxes running. When the test ends, the agent is stopped and its sandboxes are destroyed.
	Stop func()
	// Restart stops the agent if it is running, and starts it again on new ports.
	Restart func() *Agent
}

// StartAgent adds an agent that runs firms' sandboxes with the namespace driver. It skips the test where that driver can't work.
func (s *Server) StartAgent(name string) *Agent { return s.StartLabelledAgent(name, nil) }

// StartLabelledAgent is StartAgent for a host that has labels.
func (s *Server) StartLabelledAgent(name string, labels map[string]string) *Agent {
	need.Namespaces(s.T)
	folder := openFolder(s.T, pki.Agent, name)
	folder.Settings.Labels = labels
	namespaces := namespace.New(driver.Config{Guest: testbin.Guest(s.T), Dir: folder.Path("drivers", "namespace"), Log: noLog})
	s.T.Cleanup(func() {
		for _, dir := range Must(filepath.Glob(folder.Path("sandboxes", namespaces.Name(), "*"))) {
			Check(namespaces.Destroy(context.Background(), dir))
		}
	})
	drivers := Must(agent.Probe(s.T.Context(), []driver.Driver{namespaces}, "", folder.Dir))
	return s.startAgent(agent.Config{Folder: folder, Drivers: drivers, Builtin: testbin.Builtin(s.T), Lenient: true, Plugins: foreman.Plugins})
}

// StartIdleAgent adds an agent that has no driver, and so is never assigned a sandbox.
func (s *Server) StartIdleAgent(name string) *Agent {
	return s.startAgent(agent.Config{Folder: openFolder(s.T, pki.Agent, name), Drivers: &agent.Drivers{}})
}

func (s *Server) startAgent(config agent.Config) *Agent {
	Check(joinCluster(s.T, config.Folder, s.Token(pki.Agent, "")))
	return s.runAgent(config)
}

func (s *Server) runAgent(config agent.Config) *Agent {
	ports := Must(node.Bind(config.Folder.Settings))
	config.Ports, config.Address, config.Log = ports, node.Local(ports.TLS), noLog
	running := Must(agent.Start(config))
	stop := sync.OnceFunc(func() {
		running.Close()
		ports.Close()
	})
	s.T.Cleanup(stop)
	Check(running.Ready(s.T.Context()))
	return &Agent{Ports: ports, Stop: stop, Restart: func() *Agent {
		stop()
		return s.runAgent(config)
	}}
}
