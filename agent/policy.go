package agent

import (
	"slices"

	"holdco/netguard"
	"holdco/policy"
	"holdco/record"
)

// applyPolicy gives netguard, the exec gate and the plugin the sandbox's current settings. Everything is denied if the sandbox is
// being removed or its policy is broken. The network is also closed while the sandbox has no session. The caller holds policyMu.
func (sb *sandbox) applyPolicy() {
	if sb.link == nil {
		return
	}
	var settings netguard.Settings
	if sb.wanted.Err() == nil {
		var err error
		if settings, err = sb.settings(); err != nil {
			sb.log.Error("the policy is broken, so everything is denied", "error", err)
			sb.addEvent(record.Fenced{Reason: "the policy is broken: " + err.Error()})
		}
	}
	if configure := sb.hooks.Configure; configure != nil {
		configure(sb.assignment.Load().GetSandbox().GetWiring().GetOrders())
	}
	sb.gate.Update(settings.Policy) // The gate can keep its policy with no session, since nothing can ask it without a channel.
	if !sb.inSession {
		settings = netguard.Settings{}
	}
	sb.link.Update(settings)
}

// settings compiles the sandbox's assignment into the form that netguard takes.
func (sb *sandbox) settings() (netguard.Settings, error) {
	assignment := sb.assignment.Load()
	wiring := assignment.GetSandbox().GetWiring()
	var layers []policy.Layer
	for _, layer := range assignment.GetLayers() {
		layers = append(layers, policy.Layer{Name: layer.GetName(), Rules: layer.GetRules()})
	}
	compiled, err := policy.Compile(layers, policy.Options{Ask: wiring.GetAsk()})
	if err != nil {
		return netguard.Settings{}, err
	}
	settings := netguard.Settings{
		Policy: compiled, HowToAsk: wiring.GetHowToAsk(), Monitored: wiring.GetMonitored(),
		Models: slices.Concat(wiring.GetModels(), assignment.GetSandbox().GetInfo().GetProfile().GetModels()),
	}
	if m := wiring.GetOwnModel(); m != nil {
		settings.OwnModel = &netguard.OwnModel{Root: m.GetRoot(), Protocol: m.GetProtocol(), Name: m.GetName(), Routing: m.GetRouting(), OtherServers: m.GetOtherServers()}
	}
	for _, s := range assignment.GetSecrets() {
		settings.Secrets = append(settings.Secrets, netguard.Secret{Name: s.GetName(), Placeholder: s.GetPlaceholder(), Value: s.GetValue(), Hosts: s.GetHosts()})
	}
	for _, r := range wiring.GetRoutes() {
		settings.Routes = append(settings.Routes, netguard.Route{Name: r.GetName(), Port: int(r.GetPort())})
	}
	return settings, nil
}

func (sb *sandbox) secretFor(host string) string {
	for _, secret := range sb.assignment.Load().GetSecrets() {
		if slices.Contains(secret.GetHosts(), host) {
			return secret.GetValue()
		}
	}
	return ""
}
