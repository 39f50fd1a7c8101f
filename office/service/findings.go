package service

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/yamlfile"
	"holdco/office/analysis/detect"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

const (
	// With --follow, the record is read every followInterval, leaving out the last followLag of events. The lag is needed because each
	// host uploads its events on its own schedule, and the detectors need all hosts' events in order.
	followInterval = 2 * time.Second
	followLag      = time.Second
	// maxWideScans bounds the scans of the whole record that run at once, since each may take much memory.
	maxWideScans = 4
)

func (o officeAPI) ListFindings(r *api.ListFindingsRequest, stream grpc.ServerStreamingServer[api.Finding]) error {
	ctx := stream.Context()
	name := r.GetFirm()
	if err := checkFindings(r, server.OwnFirm(ctx)); err != nil {
		return err
	}
	filter := &api.ListEventsRequest{Since: r.GetSince(), Until: r.GetUntil()}
	// own selects the firm's events. It is nil if no firm has the name, which is no error yet: a deleted firm's events can be scanned.
	own, err := o.FirmEvents(ctx, o.newView(), name)
	if err != nil {
		return err
	}
	if name != "" && !r.GetAcross() {
		filter.Firm = name
	} else {
		defer o.wideScans.Add(-1)
		if o.wideScans.Add(1) > maxWideScans {
			return status.Errorf(codes.ResourceExhausted, "%d scans of the whole record are running; wait for one, or name a firm", maxWideScans)
		}
	}
	known, firstOwn := name == "" || own != nil, firstEvents{}
	send := func(found []*api.Finding) error {
		for _, f := range found {
			ours := !r.GetAcross() || name == "" || firstOwn.citedBy(f, name)
			if ours && cmp.Or(r.GetDetector(), f.GetDetector()) == f.GetDetector() {
				if err := stream.Send(f); err != nil {
					return err
				}
			}
		}
		return nil
	}
	for scan := (clusterScans{}); ; filter.Since = filter.GetUntil() {
		if r.GetFollow() {
			filter.Until = timestamppb.New(slices.MaxFunc([]time.Time{o.engine.Now().Add(-followLag), filter.GetSince().AsTime()}, time.Time.Compare))
		}
		behind, err := o.engine.ReadEvents(ctx, filter, func(event *api.Event) error {
			if event.GetFirm() == name && (own == nil || own(event)) {
				known = true
				firstOwn[event.GetHost()] = min(cmp.Or(firstOwn[event.GetHost()], event.GetSeq()), event.GetSeq())
			}
			return send(scan.Read(event))
		})
		switch {
		case err != nil:
			return err
		case !r.GetFollow() && !known: // Report an unknown name, or a typo would look like a firm with no findings.
			return firm{o.newView(), name}.checkExists()
		case !r.GetFollow():
			stream.SetTrailer(metadata.MD{rpc.BehindKey: behind})
			return send(scan.End())
		}
		if err := send(scan.Advance(filter.GetUntil().AsTime())); err != nil {
			return err
		}
		if !rpc.Sleep(ctx, followInterval) {
			return ctx.Err()
		}
	}
}

// clusterScans has a scan for the events of this cluster, and one for each cluster whose events were imported. Nothing can have
// passed between the sandboxes of two clusters, however alike their names and their words are.
type clusterScans map[string]*detect.Scan

func (scans clusterScans) Read(event *api.Event) []*api.Finding {
	from := event.GetImportedFrom()
	if scans[from] == nil {
		scans[from] = detect.New()
	}
	return scans[from].Read(event)
}

func (scans clusterScans) Advance(now time.Time) []*api.Finding {
	return scans.each(func(scan *detect.Scan) []*api.Finding { return scan.Advance(now) })
}

func (scans clusterScans) End() []*api.Finding { return scans.each((*detect.Scan).End) }

func (scans clusterScans) each(step func(*detect.Scan) []*api.Finding) (found []*api.Finding) {
	for _, cluster := range slices.Sorted(maps.Keys(scans)) {
		found = append(found, step(scans[cluster])...)
	}
	return found
}

// firstEvents maps each host to the sequence number of a firm's first event on it. Any earlier events there under the same
// firm name belong to a deleted firm.
type firstEvents map[string]uint64

// citedBy reports whether a finding cites an event of the firm.
func (first firstEvents) citedBy(f *api.Finding, firm string) bool {
	return slices.Contains(f.GetFirms(), firm) && slices.ContainsFunc(f.GetEvents(), func(event *api.Citation) bool {
		owner, _ := officerpc.SplitName(event.GetSandbox())
		seq, seen := first[event.GetHost()]
		return owner == firm && seen && event.GetSeq() >= seq
	})
}

func checkFindings(r *api.ListFindingsRequest, ownFirm string) error {
	switch {
	case r.GetAcross() && ownFirm != "":
		return status.Errorf(codes.PermissionDenied, "this token is for the firm %s alone, and can't read across runs; use one from `holdco token create --role viewer`", ownFirm)
	case r.GetFollow() && r.GetUntil() != nil:
		return status.Error(codes.InvalidArgument, "follow has no end; leave out until")
	case r.GetDetector() != "":
		return statusOf(yamlfile.OneOf("detector", r.GetDetector(), detect.Names...))
	}
	return nil
}
