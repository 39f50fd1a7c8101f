package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
	"holdco/office/specfile"
	"holdco/server"
)

// StartFirm checks all that it can before anything is stored, so a firm that is refused leaves nothing.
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

// checkSpec checks a firm's spec, and that the servers hold the reference files that it names.
func (s *service) checkSpec(ctx context.Context, firmSpec *api.FirmSpec) error {
	if err := specfile.Check(firmSpec); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	for _, reference := range firmSpec.GetReferences() {
		if err := s.engine.CheckBlob(ctx, reference.GetBlob()); err != nil {
			return err
		}
	}
	return nil
}

// foundFirm drafts a new firm. run is nil unless the firm is a run of a sweep.
func (s *service) foundFirm(d *draft, firmSpec *api.FirmSpec, run *api.RunTerms) error {
	if err := s.enqueueNew(d, firmSpec); err != nil {
		return err
	}
	if err := d.apply(office.Kickoff{Spec: firmSpec, Queued: true}); err != nil {
		return err
	}
	if run != nil {
		if err := d.apply(office.JoinSweep{Terms: run}); err != nil {
			return err
		}
	}
	return s.storeManifest(d, firmSpec, run)
}

// enqueueNew enqueues a new firm. It fails if the name is taken.
func (s *service) enqueueNew(d *draft, firmSpec *api.FirmSpec) error {
	if d.head() != nil {
		return status.Errorf(codes.AlreadyExists, "a firm named %s exists already; give this one another name, or delete that one with `holdco firm rm %[1]s`", d.name)
	}
	deleteOperatorRules(d.tx, d.isNamed) // A leader of the first release leaves these rules when it deletes a firm.
	return s.enqueue(d, firmSpec, newFirmID(d.view))
}

// enqueue gives a firm a head with fresh credentials, and puts the firm at the end of the queue for capacity.
func (s *service) enqueue(d *draft, firmSpec *api.FirmSpec, id string) error {
	if err := checkLevel(d.view, firmSpec); err != nil {
		return err
	}
	head, err := s.checkRequirements(d, firmSpec)
	if err != nil {
		return err
	}
	head.Id = id
	d.setHead(head)
	d.tx.Put(d.name, d.group(), &officerpc.Live{Queued: true, Since: timestamppb.New(d.tx.Now), Expected: spec.ExpectedProfiles(firmSpec), Guessed: firmSpec.GetExpectedWorkers() == 0,
		Level: server.Level(d.view)})
	return nil
}
