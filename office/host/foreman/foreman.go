// Package foreman runs on a host, in the agent, and provides the office's plugins for a firm's sandboxes. The worker plugin
// gives a worker's harness its turns, and passes the worker's tool calls and token counts to the servers. The git plugin
// connects package gitserver to the servers, and the scorer plugin does the same for package scorer. The foreman runs outside the
// sandbox, leaves every decision to the servers, and identifies a guest only by the channel that a call arrives on.
package foreman

import (
	"context"

	"google.golang.org/grpc"

	"holdco/agent"
	"holdco/internal/channel"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/kubegateway"
	"holdco/office/internal/officerpc"
)

// Plugins returns the plugins that let an agent run firms' sandboxes, by the names that the servers use for them. A kind of
// production that has its own sandbox adds one entry here.
func Plugins(conn grpc.ClientConnInterface) map[string]agent.Plugin {
	return map[string]agent.Plugin{
		officerpc.WorkerPlugin: func(s agent.Sandbox) agent.Hooks { return workerHooks(plugin.NewBase(s, conn)) },
		officerpc.GitPlugin:    func(s agent.Sandbox) agent.Hooks { return gitHooks(plugin.NewBase(s, conn)) },
		officerpc.ScorerPlugin: func(s agent.Sandbox) agent.Hooks {
			if officerpc.IsMonitorSandbox(s.Placement.GetName()) {
				return monitorHooks(plugin.NewBase(s, conn), officerpc.NewScorersClient(conn))
			}
			return scorerHooks(plugin.NewBase(s, conn), officerpc.NewScorersClient(conn))
		},
		officerpc.KubePlugin: func(s agent.Sandbox) agent.Hooks { return kubegateway.Hooks(s, conn) },
	}
}

// connectToProduction writes the files with which a worker's programs reach the firm's production, if its kind needs any.
func (w *worker) connectToProduction(ctx context.Context, guest *channel.Client, brief *officerpc.Brief) {
	if err := kubegateway.WriteKubeconfig(ctx, guest, brief.GetClusterUrl()); err != nil && plugin.SessionErr(ctx, guest) == nil {
		w.Log.Warn("the worker's kubeconfig could not be written", "cause", err)
	}
}
