package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/office/spec"
)

// This file tells package server which firms and sweeps depend on a secret or an image, and pauses those that lack a secret.

// missingSecret returns a message that names a model key or a granted secret which the firm lacks, and the fix. It returns "" if
// the firm lacks none.
func (f firm) missingSecret(now time.Time) string {
	if f.live() == nil || office.Ended(f) {
		return ""
	}
	for _, model := range spec.Models(office.Spec(f)) {
		name := cmp.Or(model.Secret, f.head().GetKeys()[model.Host])
		if model.KeyEnv != "" && !slices.Contains(f.SecretHosts(name), model.Host) {
			return fmt.Sprintf("the secret %s, which is the key to %s, was removed or is no longer for %s; give the key on standard input to `holdco secret set %[1]s --host %[3]s`",
				name, model, model.Host)
		}
	}
	for _, wanted := range office.WantedSandboxes(f, now) {
		for _, name := range wanted.Secrets {
			if f.SecretHosts(name) == nil {
				return fmt.Sprintf("the secret %s, which is granted to %s, was removed; set it again with `holdco secret set`, or run `holdco firm revoke %s %[2]s secret:%[1]s`",
					name, wanted.Worker, f.name)
			}
		}
	}
	return ""
}

// syncFirmSecrets pauses a firm that lacks a secret, and resumes the firm once it has all of its secrets.
func (s *service) syncFirmSecrets(ctx context.Context, f firm) error {
	if f.missingSecret(s.engine.Now()) == office.MissingSecret(f) {
		return nil
	}
	return s.change(ctx, f.name, nil, func(d *draft) error {
		if d.live() == nil {
			return nil
		}
		itsSweep := sweepRows{d.view, office.SweepTerms(d.firm).GetSweep()}
		return d.apply(office.SecretsChanged{Missing: d.missingSecret(d.tx.Now), StayPaused: itsSweep.row().GetInfo().GetState() == sweep.Paused})
	})
}

// missingSecret is like firm.missingSecret, for a sweep's running firms and for the runs that it has yet to start.
func (sw sweepRows) missingSecret(plan *officerpc.Plan, now time.Time) string {
	for name := range sw.row().GetLive() {
		// Read the firm through a copy of the view. The sweep's loop wakes when any row read through sw.view changes, and firms
		// change often.
		if missing := (firm{sw.view.Copy(), name}).missingSecret(now); missing != "" {
			return missing
		}
	}
	for _, cell := range plan.GetSpec().GetCells() {
		for _, model := range spec.Models(cell.GetFirm()) {
			if model.KeyEnv == "" || model.Provider == models.Playbook { // A playbook's key is made when a run starts.
				continue
			}
			if _, err := boundKey(sw.view, model); err != nil {
				return errorText(err)
			}
		}
	}
	return ""
}

// secretsChangeState reports whether a sweep must pause for a missing secret, or may resume because none is missing any more.
func secretsChangeState(row *officerpc.Sweep, missing string) bool {
	if missing == "" {
		return row.GetAwaitsSecret() && row.GetInfo().GetState() == sweep.Paused
	}
	return row.GetInfo().GetState() == sweep.Running
}

// syncSweepSecrets pauses a sweep that lacks a secret, and resumes it once none is missing. The sweep's loop does the same to its firms.
func (s *service) syncSweepSecrets(ctx context.Context, name string, plan *officerpc.Plan) error {
	return s.engine.Update(ctx, func(tx *fsm.Tx) error {
		return editSweep(tx, name, func(sw sweepRows, row *officerpc.Sweep) {
			switch missing := sw.missingSecret(plan, tx.Now); {
			case !secretsChangeState(row, missing):
			case missing == "":
				setSweepState(row, sweep.Running, "")
			default:
				setSweepState(row, sweep.Paused, missing+" (it then goes on by itself)")
				row.AwaitsSecret = true
			}
		})
	})
}

// missingSecretCache remembers a sweep's missingSecret, which has to read every cell and every running firm.
type missingSecretCache struct {
	plan    *officerpc.Plan
	secrets []*wire.Secret
	missing string
}

// missingFor returns sw.missingSecret, and recomputes it only if the plan or a secret has changed, or while a secret is missing.
func (c *missingSecretCache) missingFor(sw sweepRows, plan *officerpc.Plan, now time.Time) string {
	secrets := fsm.List[*wire.Secret](sw.view, "")
	if c.missing != "" || plan != c.plan || !slices.Equal(secrets, c.secrets) {
		*c = missingSecretCache{plan, secrets, sw.missingSecret(plan, now)}
	}
	return c.missing
}

// eachSweep calls visit for each sweep that has not ended.
func (s *service) eachSweep(ctx context.Context, view *fsm.View, visit func(sweepRows, *officerpc.Plan) error) error {
	for _, name := range unendedSweeps(view) {
		sw := sweepRows{view, name}
		plan, err := s.planOf(ctx, sw.row())
		if err != nil {
			return err
		}
		if err := visit(sw, plan); err != nil {
			return err
		}
	}
	return nil
}

// dependents names the unended firms and sweeps for which firmTest or sweepTest is true. It leaves out firms that are runs of a sweep.
func (s *service) dependents(ctx context.Context, view *fsm.View, firmTest func(firm) bool, sweepTest func(sweepRows, *officerpc.Plan) bool) ([]string, error) {
	var names []string
	for _, f := range firmsWith(view, &officerpc.Live{}) {
		if office.SweepTerms(f) == nil && !office.Ended(f) && firmTest(f) {
			names = append(names, "firm "+f.name)
		}
	}
	err := s.eachSweep(ctx, view, func(sw sweepRows, plan *officerpc.Plan) error {
		if sweepTest(sw, plan) {
			names = append(names, "sweep "+sw.name)
		}
		return nil
	})
	return names, err
}

func (s *service) LackSecrets(ctx context.Context, view *fsm.View) ([]string, error) {
	return s.dependents(ctx, view,
		func(f firm) bool { return f.missingSecret(s.engine.Now()) != "" },
		func(sw sweepRows, plan *officerpc.Plan) bool { return sw.missingSecret(plan, s.engine.Now()) != "" })
}

func (s *service) NeedImage(ctx context.Context, view *fsm.View, image string) ([]string, error) {
	needs := func(firmSpec *api.FirmSpec) bool {
		return slices.ContainsFunc(append(spec.Needs(firmSpec), spec.ScorerNeeds(firmSpec)...), func(need spec.Need) bool { return need.Profile.GetImage() == image })
	}
	return s.dependents(ctx, view,
		func(f firm) bool { return needs(office.Spec(f)) },
		func(_ sweepRows, plan *officerpc.Plan) bool {
			return slices.ContainsFunc(plan.GetSpec().GetCells(), func(cell *api.CellSpec) bool { return needs(cell.GetFirm()) })
		})
}

// FollowSecrets pauses or resumes firms and sweeps at once after a secret has changed, without waiting for their loops.
func (s *service) FollowSecrets(ctx context.Context) error {
	view := s.newView()
	err := s.eachSweep(ctx, view, func(sw sweepRows, plan *officerpc.Plan) error { return s.syncSweepSecrets(ctx, sw.name, plan) })
	if err != nil {
		return err
	}
	for _, f := range firmsWith(view, &officerpc.Live{}) {
		if err := s.syncFirmSecrets(ctx, f); err != nil {
			return err
		}
	}
	return nil
}
