package service

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

const howToAsk = "Use the request_access tool, and go on with other work until the decision comes by mail."

func (f firm) sandboxes() []*wire.Sandbox {
	return fsm.List[*wire.Sandbox](f.view, officerpc.SandboxName(f.name, ""))
}

func (f firm) sandbox(place string) *wire.Sandbox {
	return fsm.Get[*wire.Sandbox](f.view, officerpc.SandboxName(f.name, place))
}

// hosts names the hosts that hold the firm's sandboxes.
func (f firm) hosts() []string {
	var hosts []string
	for _, sandbox := range f.sandboxes() {
		if host := sandbox.GetInfo().GetHost(); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// syncSandboxes makes the firm's sandboxes, and their rules, those that its rows call for. It is part of
// each change, so a grant and the rule that carries it are committed together.
func (d *draft) syncSandboxes() error {
	places := office.WantedSandboxes(d.firm, d.tx.Now)
	if office.Ended(d.firm) && len(d.live().GetExpected()) > 0 {
		d.tx.Put(d.name, d.group(), &officerpc.Live{})
	}
	wanted := map[string]bool{}
	var extra *api.Profile
	for i, place := range places {
		name := officerpc.SandboxName(d.name, place.Name)
		wanted[name] = true
		if err := d.replaceIfNeeded(place); err != nil {
			return err
		}
		switch sandbox := d.sandbox(place.Name); {
		case sandbox == nil && i >= len(d.live().GetExpected()):
			extra = cmp.Or(extra, place.Profile)
		case sandbox == nil:
			if err := server.AddSandbox(d.tx, name, wire.FirmLabel(d.name, d.id()), place.Profile, d.wiring(place)); err != nil {
				return d.failSandbox(place, err)
			}
		case server.ShouldMove(d.view, sandbox) && (!place.InTurn || d.cutOffFromFirm(sandbox)):
			server.Rewire(d.tx, sandbox, d.wiring(place))
			server.Evacuate(d.tx, d.sandbox(place.Name))
		case place.Failing && server.OnBrokenHost(d.view, sandbox):
			server.Displace(d.tx, sandbox, "its worker's turn has failed on a host that can't start sandboxes")
		case sandbox.GetInfo().GetState() != wire.Deleting: // as that of an earlier firm of this name may be
			server.Rewire(d.tx, sandbox, d.wiring(place))
		}
	}
	if live := proto.CloneOf(d.live()); live != nil && !proto.Equal(live.GetExtra(), extra) {
		live.Extra, live.Obstacle = extra, ""
		d.tx.Put(d.name, d.group(), live)
	}
	for _, sandbox := range d.sandboxes() {
		if !wanted[sandbox.GetInfo().GetName()] {
			server.RemoveSandbox(d.tx, sandbox)
			if _, place := officerpc.SplitName(sandbox.GetInfo().GetName()); len(places) > 0 && !office.Ended(d.firm) { // its worker has left
				d.tx.Delete(d.name+"/"+place, &officerpc.Checkpoint{})
			}
		}
	}
	return nil
}

// cutOffFromFirm reports whether a worker's turn can't end where it is, because its host's tunnels fail.
func (f firm) cutOffFromFirm(sandbox *wire.Sandbox) bool {
	host := fsm.Get[*api.Host](f.view, sandbox.GetInfo().GetHost())
	return host.GetFault().GetKind() == wire.Unreachable && server.Trouble(f.view, sandbox) != nil
}

// replaceIfNeeded replaces a worker's sandbox between turns, for what a sandbox gets only at its start.
func (d *draft) replaceIfNeeded(place office.WantedSandbox) error {
	if !place.NeedsReplacing || place.InTurn {
		return nil
	}
	if sandbox := d.sandbox(place.Name); slices.Contains([]string{wire.Starting, wire.Running}, sandbox.GetInfo().GetState()) {
		server.Move(d.tx, sandbox, "it needs a new start to take its new rules or secrets")
	} else if sandbox.GetInfo().GetState() == wire.Failed {
		server.Move(d.tx, sandbox, "its worker ended it")
	}
	_, err := d.applyWithResult(office.SandboxReplacing{Worker: place.Worker})
	return err
}

// failSandbox ends a firm that needs a sandbox which can't be made, as when its image was removed.
func (d *draft) failSandbox(place office.WantedSandbox, cause error) error {
	result, err := d.applyWithResult(office.SandboxChanged{Sandbox: place.Name, State: wire.Failed, Reason: errorText(cause)})
	if err != nil || len(result.Changes) == 0 {
		return cause
	}
	return d.syncSandboxes()
}

func (d *draft) wiring(place office.WantedSandbox) *wire.Wiring {
	wiring := d.baseWiring(place)
	wiring.FinalRules, wiring.Level = office.FinalRules(d.firm, place), d.live().GetLevel()
	return wiring
}

func gitPrograms() []string { return []string{"git"} }

func workerPrograms(harness string) []string {
	return []string{cmp.Or(models.FindHarness(harness).Program, wire.Builtin)}
}

func (d *draft) baseWiring(place office.WantedSandbox) *wire.Wiring {
	if place.Name == office.ClusterPlace {
		return d.clusterWiring(place)
	}
	f := d.firm
	if place.Worker == "" {
		return &wire.Wiring{Attendant: officerpc.GitAttendant, Movable: true, Programs: gitPrograms()}
	}
	own, model := officerpc.SandboxName(f.name, place.Name), place.Model
	wiring := &wire.Wiring{
		Attendant: officerpc.WorkerAttendant, Role: place.Role, Rules: place.Rules, RoleRules: place.RoleRules,
		Movable: true, Ask: true, HowToAsk: howToAsk, Models: []string{model.Endpoint}, OwnModel: ownModel(place),
		Programs: workerPrograms(place.Harness),
		Routes: []*wire.Route{
			{Name: office.GitHost(office.InnerName(f)), Port: 80, Sandbox: officerpc.SandboxName(f.name, office.GitPlace), Service: officerpc.GitService},
			{Name: office.AppsHost(office.InnerName(f)), Port: 80, Sandbox: own, Service: officerpc.AppsService},
		},
	}
	if model.KeyEnv != "" {
		wiring.Secrets = []*wire.SecretUse{{Name: cmp.Or(model.Secret, f.head().GetKeys()[model.Host]), Env: model.KeyEnv}}
	}
	for _, name := range place.Secrets {
		wiring.Secrets = append(wiring.Secrets, &wire.SecretUse{Name: name, Env: office.SecretVariable(name)})
	}
	for _, e := range place.Exceptions {
		wiring.Exceptions = append(wiring.Exceptions, &wire.Exception{To: e.To, Rule: e.Rule})
	}
	if model.Provider == models.Playbook {
		wiring.Routes = append(wiring.Routes, &wire.Route{Name: model.Host, Port: 443, Sandbox: own, Service: officerpc.PlaybookService})
	}
	f.routeToCluster(wiring)
	return wiring
}

// reportSandboxStates tells the rules how the firm's sandboxes are.
func (d *draft) reportSandboxStates() error {
	for _, place := range office.WantedSandboxes(d.firm, d.tx.Now) {
		sandbox := d.sandbox(place.Name)
		info := sandbox.GetInfo()
		if obstacle := d.live().GetObstacle(); info == nil && obstacle != "" {
			info = &api.Sandbox{State: wire.Waiting, Reason: obstacle}
		}
		if info == nil || info.GetState() == wire.Deleting {
			continue
		}
		seen := office.SandboxChanged{Sandbox: place.Name, State: info.GetState(), Reason: info.GetReason(),
			Host: info.GetHost(), Driver: info.GetDriver(), Isolation: info.GetIsolation(), Displaced: sandbox.GetDisplaced(),
			FromInside: sandbox.GetEndedFromInside()}
		ready, failure := d.head().GetGitReady(), d.head().GetGitFailure()
		if place.Name == office.ClusterPlace {
			ready, failure = d.head().GetClusterReady(), d.head().GetClusterFailure()
		}
		switch {
		case place.Worker == "" && failure != "":
			seen.State, seen.Reason = wire.Failed, failure
		case seen.State != wire.Running:
		case place.Worker == "" && ready != wire.PlacementOf(info).Key(), d.awaitsFiles(place, info):
			seen.State = wire.Starting
		}
		if trouble := server.Trouble(d.view, sandbox); trouble != nil {
			seen.Trouble = trouble.GetReason()
			if trouble.GetKind() == wire.Silent {
				seen.SilentSince = trouble.GetSince().AsTime()
			}
		}
		if _, err := d.applyWithResult(seen); err != nil {
			return err
		}
	}
	return nil
}

// awaitsFiles reports whether a worker's saved files have yet to be restored to its sandbox.
func (f firm) awaitsFiles(place office.WantedSandbox, info *api.Sandbox) bool {
	saved := fsm.Get[*officerpc.Checkpoint](f.view, f.name+"/"+place.Name)
	return saved != nil && saved.GetHolder() != wire.PlacementOf(info).Key()
}
