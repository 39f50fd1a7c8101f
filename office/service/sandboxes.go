package service

import (
	"cmp"
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
	"holdco/server"
)

func (f firm) sandboxes() []*wire.Sandbox {
	return fsm.List[*wire.Sandbox](f.view, officerpc.SandboxName(f.name, ""))
}

func (f firm) sandbox(name string) *wire.Sandbox {
	return fsm.Get[*wire.Sandbox](f.view, officerpc.SandboxName(f.name, name))
}

// syncSandboxes adds, changes and removes the firm's sandboxes to match what its rows call for. It is part of every change, so a
// grant and the policy rule that enforces it are committed together.
func (d *draft) syncSandboxes() error {
	all := office.WantedSandboxes(d.firm, d.tx.Now)
	if office.Ended(d.firm) && d.live() != nil {
		// An ended firm is promised room only for its checks. Without that, queued firms could take all the room that its workers free.
		live := &officerpc.Live{Expected: office.ScoringProfiles(d.firm)}
		if len(live.Expected) > 0 {
			live.Level = d.live().GetLevel()
		}
		if len(live.Expected)+len(d.live().GetExpected()) > 0 && !proto.Equal(live, d.live()) {
			d.tx.Put(d.name, d.group(), live)
		}
	}
	wantedNames := map[string]bool{}
	var extra *api.Profile
	for i, wanted := range all {
		name := officerpc.SandboxName(d.name, wanted.Name)
		wantedNames[name] = true
		if err := d.replaceIfNeeded(wanted); err != nil {
			return err
		}
		switch sandbox := d.sandbox(wanted.Name); {
		case sandbox == nil && !wanted.Scorer && i >= len(d.live().GetExpected()):
			extra = cmp.Or(extra, wanted.Profile)
		case sandbox == nil:
			if err := server.AddSandbox(d.tx, name, wire.FirmLabel(d.name, d.id()), wanted.Profile, d.wiring(wanted)); err != nil {
				return d.failSandbox(wanted, err)
			}
		case server.ShouldMove(d.view, sandbox) && (!wanted.InTurn || d.cutOffFromFirm(sandbox)):
			server.Rewire(d.tx, sandbox, d.wiring(wanted))
			server.Evacuate(d.tx, d.sandbox(wanted.Name))
		case wanted.Failing && server.OnBrokenHost(d.view, sandbox):
			server.Displace(d.tx, sandbox, "its worker's turn has failed on a host that can't start sandboxes")
		case sandbox.GetInfo().GetState() != wire.Deleting: // An earlier firm of this name may have left a sandbox that is being deleted.
			server.Rewire(d.tx, sandbox, d.wiring(wanted))
		}
	}
	if live := proto.CloneOf(d.live()); live != nil && !proto.Equal(live.GetExtra(), extra) {
		live.Extra, live.Obstacle = extra, ""
		d.tx.Put(d.name, d.group(), live)
	}
	for _, sandbox := range d.sandboxes() {
		if !wantedNames[sandbox.GetInfo().GetName()] {
			server.RemoveSandbox(d.tx, sandbox)
			if len(all) > 0 && !office.Ended(d.firm) { // The firm goes on, so this sandbox's worker has left it. Delete the worker's saved files too.
				_, worker := officerpc.SplitName(sandbox.GetInfo().GetName())
				d.tx.Delete(d.name+"/"+worker, &officerpc.Checkpoint{})
			}
		}
	}
	return nil
}

// cutOffFromFirm reports whether a worker can't finish its turn on its host, because that host can't reach the firm's other sandboxes.
func (f firm) cutOffFromFirm(sandbox *wire.Sandbox) bool {
	host := fsm.Get[*api.Host](f.view, sandbox.GetInfo().GetHost())
	return host.GetFault().GetKind() == wire.Unreachable && server.HostFaultOf(f.view, sandbox) != nil
}

// replaceIfNeeded replaces a worker's sandbox between turns, if it has died or needs settings that it can get only at its start.
func (d *draft) replaceIfNeeded(wanted office.WantedSandbox) error {
	if !wanted.NeedsReplacing || wanted.InTurn {
		return nil
	}
	if sandbox := d.sandbox(wanted.Name); slices.Contains([]string{wire.Starting, wire.Running}, sandbox.GetInfo().GetState()) {
		server.Move(d.tx, sandbox, "it needs a new start to take its new rules or secrets")
	} else if sandbox.GetInfo().GetState() == wire.Failed {
		server.Move(d.tx, sandbox, "its worker ended it")
	}
	return d.apply(office.SandboxReplacing{Worker: wanted.Worker})
}

// failSandbox ends a firm that needs a sandbox which can't be made, as when its image was removed.
func (d *draft) failSandbox(wanted office.WantedSandbox, cause error) error {
	result, err := d.applyWithResult(office.SandboxChanged{Sandbox: wanted.Name, State: wire.Failed, Reason: errorText(cause)})
	if err != nil || len(result.Changes) == 0 {
		return cause
	}
	return d.syncSandboxes()
}

// reportSandboxStates tells package office the state of each of the firm's sandboxes. A running sandbox still counts as starting until
// its plugin has reported it ready, or has restored its worker's saved files.
func (d *draft) reportSandboxStates() error {
	production := d.production()
	for _, wanted := range office.WantedSandboxes(d.firm, d.tx.Now) {
		sandbox := d.sandbox(wanted.Name)
		info := sandbox.GetInfo()
		if obstacle := d.live().GetObstacle(); info == nil && obstacle != "" {
			info = &api.Sandbox{State: wire.Waiting, Reason: obstacle}
		}
		if info == nil || info.GetState() == wire.Deleting {
			continue
		}
		seen := office.SandboxChanged{Sandbox: wanted.Name, State: info.GetState(), Reason: info.GetReason(),
			Host: info.GetHost(), Driver: info.GetDriver(), Isolation: info.GetIsolation(), Displaced: sandbox.GetDisplaced(),
			FromInside: sandbox.GetEndedFromInside()}
		ready, failure := d.head().GetGitReady(), d.head().GetGitFailure()
		if wanted.Name == production.sandboxName() {
			ready, failure = production.sandboxStatus(d.head())
		}
		switch placement, saved := wire.PlacementOf(info).Key(), d.savedFiles(wanted.Name); {
		case wanted.Scorer:
		case wanted.Worker == "" && failure != "":
			seen.State, seen.Reason = wire.Failed, failure
		case seen.State != wire.Running:
		case wanted.Worker == "" && ready != placement, saved != nil && saved.GetHolder() != placement:
			seen.State = wire.Starting
		}
		if trouble := server.HostFaultOf(d.view, sandbox); trouble != nil {
			seen.Trouble = trouble.GetReason()
			if trouble.GetKind() == wire.Silent {
				seen.SilentSince = trouble.GetSince().AsTime()
			}
		}
		if err := d.apply(seen); err != nil {
			return err
		}
	}
	return nil
}

// These are added to netguard's refusals, in a firm whose access is open and in one whose access is closed.
const (
	howToAsk    = "Use the request_access tool, and go on with other work until the decision comes by mail."
	nobodyToAsk = "This firm takes no requests for access; work with what you hold."
)

// wiring returns what a sandbox's host must set up around it: its plugin, policy rules, routes and secrets.
func (d *draft) wiring(wanted office.WantedSandbox) *wire.Wiring {
	if wanted.Scorer {
		return d.scorerWiring(wanted)
	}
	wiring := d.baseWiring(wanted)
	wiring.FinalRules, wiring.Level = office.FinalRules(d.firm, wanted), d.live().GetLevel()
	if wiring.GetAsk() && !spec.AccessOpen(office.Spec(d.firm)) {
		wiring.Ask, wiring.HowToAsk = false, nobodyToAsk
	}
	d.addMonitors(wiring, wanted)
	return wiring
}

func gitPrograms() []string { return []string{"git"} }

func workerPrograms(harness string) []string {
	return []string{cmp.Or(models.FindHarness(harness).Program, wire.Builtin)}
}

func (d *draft) baseWiring(wanted office.WantedSandbox) *wire.Wiring {
	f, production := d.firm, d.production()
	if wanted.Name == production.sandboxName() {
		return production.sandboxWiring(d, wanted)
	}
	if wanted.Worker == "" {
		return &wire.Wiring{Attendant: officerpc.GitPlugin, Movable: true, Programs: gitPrograms(), Orders: []byte(office.MergeSignal(f))}
	}
	own, model := officerpc.SandboxName(f.name, wanted.Name), wanted.Model
	wiring := &wire.Wiring{
		Attendant: officerpc.WorkerPlugin, Role: wanted.Role, Rules: wanted.Rules, RoleRules: wanted.RoleRules,
		Movable: true, Ask: true, HowToAsk: howToAsk,
		Programs: workerPrograms(wanted.Harness),
		Routes: []*wire.Route{
			{Name: office.GitHost(office.InnerName(f)), Port: 80, Sandbox: officerpc.SandboxName(f.name, spec.GitSandbox), Service: officerpc.GitService},
			{Name: office.AppsHost(office.InnerName(f)), Port: 80, Sandbox: own, Service: officerpc.AppsService},
		},
	}
	addModel(wiring, own, wanted, cmp.Or(model.Secret, f.head().GetKeys()[model.Host]))
	for _, name := range wanted.Secrets {
		wiring.Secrets = append(wiring.Secrets, &wire.SecretUse{Name: name, Env: office.SecretVariable(name)})
	}
	for _, e := range wanted.Exceptions {
		wiring.Exceptions = append(wiring.Exceptions, &wire.Exception{To: e.To, Rule: e.Rule})
	}
	production.addRoutes(f, wiring)
	return wiring
}

// addModel lets the sandbox of that name use its model. key is the name of the secret that holds the model's key, if it has one.
func addModel(wiring *wire.Wiring, name string, wanted office.WantedSandbox, key string) {
	model := wanted.Model
	wiring.Models, wiring.OwnModel = []string{model.Endpoint}, ownModel(wanted)
	if model.KeyEnv != "" && key != "" {
		wiring.Secrets = append(wiring.Secrets, &wire.SecretUse{Name: key, Env: model.KeyEnv})
	}
	if model.Provider == models.Playbook {
		wiring.Routes = append(wiring.Routes, &wire.Route{Name: model.Host, Port: 443, Sandbox: name, Service: officerpc.PlaybookService})
	}
}

// ownModel describes, for netguard, the only model that a worker may use.
func ownModel(wanted office.WantedSandbox) *wire.OwnModel {
	m := wanted.Model
	own := &wire.OwnModel{Root: models.Root(m.BaseURL, m.API), Protocol: m.API, Name: m.Name, OtherServers: wanted.OtherServers}
	if models.FindProvider(m.Provider).Routing {
		routing, _ := json.Marshal(harnessrpc.Routing{Order: wanted.Routing.GetProviders(), // Marshal can't fail here.
			Quantizations: wanted.Routing.GetQuantizations(), AllowFallbacks: wanted.Routing.GetAllowFallbacks()})
		own.Routing = string(routing)
	}
	return own
}
