package service

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// maxReplacedBlobs is how many blobs stay readable after a push or a release has replaced them.
const maxReplacedBlobs = 4096

// firmBlob identifies a blob of one firm. The id keeps a later firm of the same name from reading it.
type firmBlob struct{ firm, id, digest string }

// FirmHasBlob reports whether a firm's hosts and its token may read a blob.
func (s *service) FirmHasBlob(ctx context.Context, view *fsm.View, name string, blob *api.Blob) (bool, error) {
	if s.replacedBlobs.Contains(firmBlob{name, firm{view, name}.id(), blob.GetDigest()}) {
		return true, nil
	}
	f, err := s.openFirm(ctx, view, name)
	if status.Code(err) == codes.NotFound {
		return false, nil
	} else if err != nil {
		return false, err
	}
	blobs := slices.Concat(office.LatestBlobs(f), office.DriveBlobs(f), office.ReleasedSites(f), blobsIn(office.Scoring(f)))
	for _, monitor := range office.Spec(f).GetMonitors() {
		blobs = append(blobs, blobsIn(monitor)...)
	}
	for _, saved := range fsm.List[*officerpc.Checkpoint](f.view, name+"/") {
		blobs = append(blobs, saved.GetLayers()...)
	}
	return hasBlob(blobs, blob), nil
}

// blobsIn returns every blob that a message refers to, at any depth.
func blobsIn(m proto.Message) (blobs []*api.Blob) {
	_ = protorange.Range(m.ProtoReflect(), func(path protopath.Values) error { // This function returns no error.
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if blob, ok := message.Interface().(*api.Blob); ok {
				blobs = append(blobs, blob)
			}
		}
		return nil
	})
	return blobs
}

// checkBlobs checks that the servers have every blob that a request refers to, and that the caller may use it.
func (s *service) checkBlobs(ctx context.Context, request proto.Message) error {
	for _, blob := range blobsIn(request) {
		if err := s.engine.CheckBlob(ctx, blob); err != nil {
			return err
		}
	}
	return nil
}

func hasBlob(blobs []*api.Blob, wanted *api.Blob) bool {
	return slices.ContainsFunc(blobs, func(blob *api.Blob) bool { return blob != nil && blob.GetDigest() == wanted.GetDigest() })
}

// keepReadable lets a firm go on reading its git bundle and its site after they are replaced, since a host or a client may be
// about to fetch them.
func (s *service) keepReadable(f firm) {
	for _, blob := range office.LatestBlobs(f) {
		if blob != nil {
			s.replacedBlobs.Add(firmBlob{f.name, f.id(), blob.GetDigest()}, struct{}{})
		}
	}
}

// checkEarlierLayers keeps a host from gaining access to another's blob by listing it among a worker's saved files. Every
// layer of next but the newest must already be among that worker's saved files.
func (caller callingSandbox) checkEarlierLayers(next *officerpc.Checkpoint) error {
	layers := next.GetLayers()
	for _, layer := range layers[:max(len(layers)-1, 0)] {
		if !hasBlob(caller.savedFiles(caller.worker).GetLayers(), layer) {
			return status.Errorf(codes.NotFound, "the blob %.80q is no layer of this worker's last checkpoint", layer.GetDigest())
		}
	}
	return nil
}
