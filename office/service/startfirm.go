package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/models"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
	"holdco/office/specfile"
	"holdco/server"
)

// StartFirm starts a new firm. It makes every check before it stores anything, so a firm that is refused leaves no rows behind.
func (o officeAPI) StartFirm(ctx context.Context, firmSpec *api.FirmSpec) (*api.Firm, error) {
	if err := o.checkSpec(ctx, firmSpec); err != nil {
		return nil, err
	}
	reply := &api.Firm{}
	return reply, o.change(ctx, firmSpec.GetName(), reply, func(d *draft) error {
		if err := o.foundFirm(d, firmSpec, nil); err != nil {
			return err
		}
		proto.Merge(reply, o.showFirm(d.firm))
		return nil
	})
}

// checkSpec checks a firm's spec, and that the servers hold the files that it names.
func (s *service) checkSpec(ctx context.Context, firmSpec *api.FirmSpec) error {
	if err := specfile.Check(firmSpec); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if err := s.checkBlobs(ctx, firmSpec); err != nil {
		return err
	}
	return s.checkRepo(ctx, firmSpec.GetRepo())
}

// foundFirm drafts a new firm. run is nil unless the firm is a run of a sweep.
func (s *service) foundFirm(d *draft, firmSpec *api.FirmSpec, run *api.RunTerms) error {
	if err := s.enqueueNew(d, firmSpec); err != nil {
		return err
	}
	if err := d.apply(office.Kickoff{Spec: firmSpec, Queued: true, OlderServers: server.Level(d.view) == 0}); err != nil {
		return err
	}
	if run != nil {
		if err := d.apply(office.JoinSweep{Terms: run}); err != nil {
			return err
		}
	}
	return s.storeManifest(d, firmSpec, run, false)
}

// enqueueNew gives a new firm an id, and puts it in the queue for capacity. It fails if the name is taken.
func (s *service) enqueueNew(d *draft, firmSpec *api.FirmSpec) error {
	if d.head() != nil {
		return status.Errorf(codes.AlreadyExists, "a firm named %s exists already; give this one another name, or delete that one with `holdco firm rm %[1]s`", d.name)
	}
	// Remove any rules left by a deleted firm of this name. The first release deleted firms without deleting their rules.
	deleteOperatorRules(d.tx, d.isNamed)
	return s.enqueue(d, firmSpec, newFirmID(d.view))
}

// enqueue gives a firm a head with fresh credentials, and puts the firm at the end of the queue for capacity.
func (s *service) enqueue(d *draft, firmSpec *api.FirmSpec, id string) error {
	// Refuse a feature that the first release lacks until all servers are upgraded, since an older server may become leader.
	if feature := spec.NewFeature(firmSpec); feature != "" {
		if err := server.NeedLevel(d.view, "a firm with "+feature); err != nil {
			return err
		}
	}
	head, err := s.checkRequirements(d, firmSpec)
	if err != nil {
		return err
	}
	head.Id = id
	d.setHead(head)
	d.tx.Put(d.name, d.group(), &officerpc.Live{Queued: true, Since: timestamppb.New(d.tx.Now), Expected: spec.ExpectedProfiles(firmSpec),
		Guessed: firmSpec.GetExpectedWorkers() == 0 && len(firmSpec.GetTeam()) == 0, Level: server.Level(d.view)})
	return nil
}

// checkRequirements checks that the cluster has the images, drivers, programs and API keys for all of the firm's roles, even those not
// yet hired, so that the firm doesn't spend tokens and then fail at a hire. It returns a new head that names the keys' secrets.
func (s *service) checkRequirements(d *draft, firmSpec *api.FirmSpec) (*officerpc.Head, error) {
	needs := spec.Needs(firmSpec)
	expected := spec.ExpectedProfiles(firmSpec)
	for _, need := range needs {
		queues := slices.ContainsFunc(expected, func(p *api.Profile) bool { return maps.Equal(p.GetHostLabels(), need.Profile.GetHostLabels()) })
		if err := d.checkCanRun(need, queues); err != nil {
			return nil, err
		}
	}
	head := &officerpc.Head{Seed: []byte(rand.Text()), Keys: map[string]string{}}
	for _, need := range needs {
		model := need.Model
		if model.KeyEnv == "" {
			continue
		}
		if model.Secret == "" && head.GetKeys()[model.Host] == "" {
			key, err := s.keyFor(d, model)
			if err != nil {
				return nil, err
			}
			head.Keys[model.Host] = key
		}
		if err := s.checkKey(d.view, need, cmp.Or(model.Secret, head.GetKeys()[model.Host])); err != nil {
			return nil, err
		}
	}
	return head, s.checkScorers(d, firmSpec)
}

func preconditionError(format string, a ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, a...)
}

// checkCanRun checks that a sandbox could run on some host, and would find its programs there. If queues is set, it allows host labels
// that no host has yet, because the firm will wait in the queue for such a host.
func (f firm) checkCanRun(need spec.Need, queues bool) error {
	key, profile, program := need.Key, need.Profile, need.Program
	builtin := need.Model.Provider != "" && cmp.Or(need.Harness, models.Builtin) == models.Builtin
	image, err := server.ImageOf(f.view, profile)
	if err != nil {
		return status.Errorf(status.Code(err), "%s; or, with no VM, set `isolation: namespace` under defaults", errorText(err))
	}
	if reason := server.EmptyRoom(f.view).WhyUnfit(f.trialSandbox(profile, nil)); reason != "" {
		return preconditionError("%s can't run: %s", key, reason)
	}
	lacks := func(known []string) bool { return program != "" && len(known) > 0 && !slices.Contains(known, program) }
	if lacks(image.GetPrograms()) {
		return preconditionError("%s needs the program %s, which the image %s lacks; run `holdco image build office`, and set `image: office`", key, program, image.GetName())
	}
	// The scheduler keeps a sandbox off the hosts that lack its program, so one host that has it is enough.
	labelled, equipped := false, false
	var lack error
	for _, host := range fsm.List[*api.Host](f.view, "") {
		if !hasLabels(host, profile) || host.GetState() == wire.Removing {
			continue
		}
		labelled = true
		if host.GetDraining() || host.GetState() == wire.Down {
			continue
		}
		runsOwn := slices.ContainsFunc(host.GetDrivers(), func(d *api.Driver) bool { return slices.Contains(d.GetImages(), wire.HostImage) })
		switch {
		case image == nil && !runsOwn:
		case builtin && host.GetLacksBuiltin():
			lack = preconditionError("%s needs holdco-builtin, which host %s lacks; put it beside holdco there (`make build` writes it), and restart the agent", key, host.GetName())
		case image == nil && lacks(host.GetPrograms()):
			lack = preconditionError("%s needs the program %s, which host %s lacks under /usr, where a sandbox with `image: host` looks; "+
				"install it there, or use a VM with `image: office`", key, program, host.GetName())
		default:
			equipped = true
		}
	}
	if lack != nil && !equipped {
		return lack
	}
	if !labelled && !queues && len(profile.GetHostLabels()) > 0 {
		return preconditionError("%s can't run: no host has its `host_labels`; start an agent with --label, or change them", key)
	}
	return nil
}

func hasLabels(host *api.Host, profile *api.Profile) bool {
	for key, value := range profile.GetHostLabels() {
		if got, ok := host.GetLabels()[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// keyFor returns the name of the secret that holds the key for a model's host. It makes a key for playbooks too, so that a
// scripted run goes through the same code as a paid one.
func (s *service) keyFor(d *draft, model spec.Model) (string, error) {
	if model.Provider == models.Playbook && len(server.SecretsFor(d.view, model.Host)) == 0 {
		return model.Host, s.engine.PutSecret(d.tx, model.Host, []string{model.Host}, rand.Text())
	}
	return boundKey(d.view, model)
}

// boundKey returns the name of the secret that a firm would get for a model if it started now.
func boundKey(view *fsm.View, model spec.Model) (string, error) {
	bound := server.SecretsFor(view, model.Host)
	switch {
	case slices.Contains(bound, model.Secret):
		return model.Secret, nil
	case model.Secret != "":
		return "", preconditionError("%s needs the secret %s for %s; give the key on standard input to `holdco secret set %[2]s --host %[3]s`", model, model.Secret, model.Host)
	case len(bound) == 1:
		return bound[0], nil
	case len(bound) == 0:
		return "", preconditionError("%s needs a key, and no secret is bound to %s; give the key on standard input to `holdco secret set %s --host %[2]s`",
			model, model.Host, model.Provider)
	}
	for _, usual := range []string{model.Provider, model.KeyEnv} {
		if slices.Contains(bound, usual) {
			return usual, nil
		}
	}
	return "", preconditionError("the secrets %s are all bound to %s; choose one with `secret` under defaults", strings.Join(bound, ", "), model.Host)
}

// checkKey checks that a secret is bound to the model's host, and suits the harness. It can't tell whether the provider accepts
// the key. The first request shows that, and costs nothing if it is refused.
func (s *service) checkKey(view *fsm.View, need spec.Need, name string) error {
	model := need.Model
	if model.Provider == models.Playbook {
		return nil
	}
	if !slices.Contains(server.SecretsFor(view, model.Host), name) {
		return preconditionError("the `secret` of %s names none that is bound to %s; give the key on standard input to `holdco secret set NAME --host %[2]s`", need.Key, model.Host)
	}
	subscription, err := s.engine.SecretHasPrefix(view, name, prompt.SubscriptionPrefix)
	if subscription && (!models.FindHarness(need.Harness).Subscriptions || !models.FindProvider(model.Provider).Subscriptions) {
		return preconditionError("the secret %s is a Claude subscription's token, which works only with `harness: claude-code` on a model of Anthropic's, and %s has %s on %s; "+
			"change that, or give it an API key with `secret`", name, need.Key, need.Harness, model)
	}
	return err
}
