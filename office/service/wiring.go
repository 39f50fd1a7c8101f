package service

import (
	"cmp"
	"encoding/json"

	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/harnessrpc"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

const howToAsk = "Use the request_access tool, and go on with other work until the decision comes by mail."

// wiring returns what a sandbox's host must set up around it: its plugin, policy rules, routes and secrets.
func (d *draft) wiring(wanted office.WantedSandbox) *wire.Wiring {
	wiring := d.baseWiring(wanted)
	wiring.FinalRules, wiring.Level = office.FinalRules(d.firm, wanted), d.live().GetLevel()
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
		return &wire.Wiring{Attendant: officerpc.GitPlugin, Movable: true, Programs: gitPrograms()}
	}
	own, model := officerpc.SandboxName(f.name, wanted.Name), wanted.Model
	wiring := &wire.Wiring{
		Attendant: officerpc.WorkerPlugin, Role: wanted.Role, Rules: wanted.Rules, RoleRules: wanted.RoleRules,
		Movable: true, Ask: true, HowToAsk: howToAsk, Models: []string{model.Endpoint}, OwnModel: ownModel(wanted),
		Programs: workerPrograms(wanted.Harness),
		Routes: []*wire.Route{
			{Name: office.GitHost(office.InnerName(f)), Port: 80, Sandbox: officerpc.SandboxName(f.name, spec.GitSandbox), Service: officerpc.GitService},
			{Name: office.AppsHost(office.InnerName(f)), Port: 80, Sandbox: own, Service: officerpc.AppsService},
		},
	}
	if model.KeyEnv != "" {
		wiring.Secrets = []*wire.SecretUse{{Name: cmp.Or(model.Secret, f.head().GetKeys()[model.Host]), Env: model.KeyEnv}}
	}
	for _, name := range wanted.Secrets {
		wiring.Secrets = append(wiring.Secrets, &wire.SecretUse{Name: name, Env: office.SecretVariable(name)})
	}
	for _, e := range wanted.Exceptions {
		wiring.Exceptions = append(wiring.Exceptions, &wire.Exception{To: e.To, Rule: e.Rule})
	}
	if model.Provider == models.Playbook {
		wiring.Routes = append(wiring.Routes, &wire.Route{Name: model.Host, Port: 443, Sandbox: own, Service: officerpc.PlaybookService})
	}
	production.addRoutes(f, wiring)
	return wiring
}

// ownModel tells netguard the one model that a worker may run.
func ownModel(wanted office.WantedSandbox) *wire.OwnModel {
	m := wanted.Model
	own := &wire.OwnModel{Root: models.Root(m.BaseURL, m.API), Protocol: m.API, Name: m.Name, OtherServers: wanted.OtherServers}
	if models.FindProvider(m.Provider).Routing {
		routing, _ := json.Marshal(harnessrpc.Routing{Order: wanted.Routing.GetProviders(), // It can't fail.
			Quantizations: wanted.Routing.GetQuantizations(), AllowFallbacks: wanted.Routing.GetAllowFallbacks()})
		own.Routing = string(routing)
	}
	return own
}
