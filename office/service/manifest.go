package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/models"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/playbook"
	"holdco/office/service/internal/patch"
	"holdco/office/spec"
	"holdco/server"
)

func (f firm) manifest() *api.Manifest {
	own, changes := fsm.Get[*api.Manifest](f.view, f.name), f.inheritance()
	if packed := fsm.Get[*officerpc.PastManifest](f.view, f.name); packed != nil {
		return patch.Unpack(packed.GetCompressed(), &api.Manifest{})
	} else if own != nil || changes == nil {
		return own
	}
	past, _ := f.past()
	return patch.Apply(past.manifest(), changes.GetManifest(), changes.GetManifestPaths())
}

func (s sweepsAPI) GetManifest(ctx context.Context, r *api.Name) (*api.Manifest, error) {
	return readFirm(ctx, s.service, r, func(f firm) *api.Manifest { return f.manifest() })
}

// storeManifest stores the manifest (the exact settings, images and policy) of a new firm or fork. run is nil outside a sweep.
// hadPulls says that it is a fork of a firm that could have pull requests.
func (s *service) storeManifest(d *draft, firmSpec *api.FirmSpec, run *api.RunTerms, hadPulls bool) error {
	firmSpec = spec.WithoutPassiveMonitors(firmSpec)
	m, err := manifestOf(d.view, firmSpec, run, hadPulls)
	if err != nil {
		return err
	}
	m.HoldcoVersion = s.config.Version
	for _, need := range spec.Needs(firmSpec) {
		rules, target := office.FinalRules(d.firm, office.WantedSandbox{Profile: need.Profile, Model: need.Model}), need.Profile.GetName()
		if strings.HasPrefix(need.Key, "team.") { // Members of one role may differ in their models.
			target = need.Key
		}
		m.Policy = append(m.Policy, inLayer("final", target, rules)...)
	}
	for _, r := range server.Rules(d.view, d.tx.Now) {
		hasRole := m.GetModels()[r.GetTarget()] != "" || spec.TeamHasRole(firmSpec, r.GetTarget())
		if r.GetLayer() == "final" || r.GetLayer() == "global" || r.GetLayer() == "role" && hasRole {
			m.Policy = append(m.Policy, r)
		}
	}
	d.tx.Put(d.name, d.group(), m)
	return nil
}

// manifestOf returns office.Manifest with the digests of the firm's images and playbooks added.
func manifestOf(view *fsm.View, firmSpec *api.FirmSpec, run *api.RunTerms, hadPulls bool) (*api.Manifest, error) {
	m := office.Manifest(firmSpec, run)
	m.Images, m.Scripts = map[string]string{}, map[string]string{}
	for _, need := range append(spec.Needs(firmSpec), spec.ActiveMonitorNeeds(firmSpec)...) {
		image, err := server.ImageOf(view, need.Profile)
		if err != nil {
			return nil, err
		}
		version := "the host's own, which is not recorded"
		if name := image.GetName(); image != nil {
			version = "that in the image " + image.GetRoot().GetDigest()
			m.Images[name+"/root"], m.Images[name+"/kernel"], m.Images[name+"/modules"] =
				image.GetRoot().GetDigest(), image.GetKernel().GetDigest(), image.GetModules().GetDigest()
		}
		if known := m.Harnesses[need.Harness]; need.Harness != "" && need.Program != "" && !strings.Contains(known, version) {
			m.Harnesses[need.Harness] = strings.TrimPrefix(known+"; "+version, "; ")
		}
	}
	for _, model := range spec.Models(firmSpec) {
		if model.Provider == models.Playbook {
			if err := addScripts(m, firmSpec, playedBook(firmSpec, model.Name, hadPulls)); err != nil {
				return nil, err
			}
		}
	}
	m.Identity = manifestIdentity(m)
	return m, nil
}

// playedBook returns the name of the playbook that answers when a firm's worker asks for the playbook of this name. A shipped playbook
// that hires its own team has a stand-in for a firm that can't, or need not, and one that pushes main has a stand-in for a firm with review.
// A fork that turns review off keeps that stand-in, since only it can go on from a pull request.
func playedBook(firmSpec *api.FirmSpec, name string, hadPulls bool) string {
	if len(firmSpec.GetTeam()) > 0 || !spec.HiringOpen(firmSpec) || !spec.AccessOpen(firmSpec) {
		name = playbook.ForTeam(name)
	}
	if spec.HasReview(firmSpec) || hadPulls {
		name = playbook.ForReview(name)
	}
	return name
}

// standInPlaybook returns the text of the playbook that stands in for a worker's model, or nil if none does.
func standInPlaybook(f office.State, model spec.Model) []byte {
	name := playedBook(office.Spec(f), model.Name, office.CanHavePullRequests(f))
	if model.Provider != models.Playbook || name == model.Name {
		return nil
	}
	text, _ := playbook.Source(name) // playedBook has found it among the shipped ones.
	return text
}

// addScripts adds to a manifest the digests of a playbook and of the playbooks that it extends.
func addScripts(m *api.Manifest, firmSpec *api.FirmSpec, name string) (err error) {
	for name != "" {
		var p *playbook.Playbook
		text := []byte(firmSpec.GetPlaybooks()[name])
		if spec.IsPath(name) {
			p, err = playbook.Parse(name, text)
		} else if text, err = playbook.Source(name); err == nil {
			p, err = playbook.Shipped(name)
		}
		if err != nil {
			return err
		}
		m.Scripts[models.Playbook+"/"+name] = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.ReplaceAll(string(text), "\r\n", "\n"))))
		name = p.Extends
	}
	return nil
}

// manifestIdentity hashes the settings that could change how a run goes, and leaves out others, such as the firm's name and
// its checks.
func manifestIdentity(m *api.Manifest) string {
	m = proto.CloneOf(m)
	m.Firm, m.Settings.Name, m.Settings.Checks, m.Policy = "", "", nil, nil
	for _, monitor := range m.Settings.GetMonitors() {
		monitor.Scorer.Price = nil
	}
	if repo := m.Settings.GetRepo(); repo.GetRefsDigest() != "" {
		repo.Bundle = nil
	}
	m.Settings.Scenario = spec.WithoutScoring(m.Settings.Scenario)
	if m.Settings.MaxCost == 0 {
		m.Settings.Prices = nil
	}
	if run := m.GetRun(); run != nil {
		m.Run = &api.RunTerms{Cap: &api.Cap{Tokens: run.GetCap().GetTokens(), Cost: run.GetCap().GetCost()}, Reach: run.GetReach(), Origin: run.GetOrigin()}
		if run.GetCap().GetCost() > 0 {
			m.Run.Prices = run.GetPrices()
		}
	}
	return spec.Digest(m)
}
