package service

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/internal/level"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// addMonitors has a watched worker's host hold its model's replies, and tells that host whom to ask and how to reach them. A host of the
// first release would ignore all of that, so the sandbox needs a newer one.
func (d *draft) addMonitors(wiring *wire.Wiring, wanted office.WantedSandbox) {
	if len(wanted.Monitors) == 0 {
		return
	}
	wiring.Monitored, wiring.Level, wiring.Orders = true, level.Current, d.workerOrders(wanted)
	for _, name := range wanted.Monitors {
		sandbox := officerpc.MonitorSandbox(name)
		wiring.HostRoutes = append(wiring.HostRoutes, &wire.Route{Name: sandbox, Sandbox: officerpc.SandboxName(d.name, sandbox), Service: officerpc.MonitorService})
	}
}

// workerOrders returns a watched worker's encoded officerpc.WorkerOrders. Every change to a firm rebuilds each worker's wiring, so workers
// with the same monitors share the work of digesting their scorers.
func (d *draft) workerOrders(wanted office.WantedSandbox) []byte {
	key := strings.Join(wanted.Monitors, " ")
	if d.ordersByMonitors == nil {
		d.ordersByMonitors = map[string][]byte{}
	}
	if d.ordersByMonitors[key] == nil {
		// Marshal fails only for invalid UTF-8, which a stored spec can't have.
		d.ordersByMonitors[key], _ = proto.MarshalOptions{Deterministic: true}.Marshal(&officerpc.WorkerOrders{Monitors: office.Watchers(d.firm, wanted.Worker)})
	}
	return d.ordersByMonitors[key]
}
