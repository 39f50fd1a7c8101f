package service

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/names"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/internal/rows"
	"holdco/office/service/internal/patch"
	"holdco/office/service/internal/studyfile"
)

// This file copies rows into a study file and out of one. It finds blobs and archives by their Protobuf types, so a new kind of
// row or a new field travels without any change here.
//
// The file's own rows are the sweep's Sweep and Attempt rows, a Volume for each batch of its firms' heads, and the Extract rows that
// hold its part of the record.

const (
	// An archive is decoded whole, so these limit the archives that are open at once: a firm's, and those on the way from it to a
	// checkpoint's. Items are rows, nested messages and entries of lists.
	maxOpenBytes = 256 << 20
	maxOpenItems = 2_000_000
	maxNesting   = 100
	// maxInflatedBytes limits a fork's compressed manifest, which reaches users in one message.
	maxInflatedBytes = rpc.MaxMessage
)

var errArchiveTooLarge = status.Error(codes.InvalidArgument,
	"a run is too large for a study file, which takes 256 MiB of rows with 2,000,000 parts for each; write such a firm to a folder with `holdco firm export`")

// staysHome lists the office's kinds of row that no firm's archive may hold, in a study file or from one. A Head has the seed of the
// workers' git passwords and the names of API keys, so it travels only as travellingHead returns it. The others are about the
// cluster or a whole sweep.
var staysHome = kindSet(&officerpc.Head{}, &officerpc.Ledger{}, &officerpc.Volumes{}, &officerpc.Volume{}, &officerpc.Backoff{},
	&officerpc.Sweep{}, &officerpc.Attempt{}, &officerpc.Plan{}, &officerpc.SharedPast{})

func kindSet(kinds ...proto.Message) map[protoreflect.FullName]bool {
	set := map[protoreflect.FullName]bool{}
	for _, kind := range kinds {
		set[proto.MessageName(kind)] = true
	}
	return set
}

// travels reports whether a firm's row of this kind may go from one cluster to another. None of the engine's may: those are
// secrets, tokens, rules, images, sandboxes, hosts and chains.
func travels(kind protoreflect.FullName) bool {
	office := kind.Parent() == proto.MessageName(&rows.Firm{}).Parent() || kind.Parent() == proto.MessageName(&officerpc.Head{}).Parent()
	return office && !staysHome[kind] || kind == proto.MessageName(&api.Manifest{})
}

// travellingHead returns what a study file holds of an archived firm's head.
func travellingHead(head *officerpc.Head) *officerpc.Head {
	return &officerpc.Head{Id: head.GetId(), Archive: head.GetArchive()}
}

// ownerOf returns the name of the firm that a row belongs to, or "" if its key and its group are not those of one firm.
func ownerOf(row *fsm.Row) string {
	name, _, _ := strings.Cut(row.Key, "/")
	if names.Check("firm", name) != nil || row.Group != (firm{name: name}).group() {
		return ""
	}
	return name
}

// rowCopier copies rows from one store of blobs to another, with every blob and archive that they refer to.
type rowCopier struct {
	// read returns a blob's content, keep makes the destination hold a blob as it is, and add gives it a new one.
	read func(*api.Blob) ([]byte, error)
	keep func(*api.Blob) error
	add  func([]byte) (*api.Blob, error)
	// edit may change any message that is copied, before the blobs that it refers to are. It reports whether it did.
	edit func(protoreflect.Message) (bool, error)
	// refuse returns the error for a row or a field that can't be copied. unknown is whether this release does not know it.
	refuse func(unknown bool, what string) error

	// copied holds the archives that have been copied, by their digests before.
	copied                       map[string]*api.Blob
	openBytes, openItems, nested int64
}

// withRows decodes an archive, and calls use with its rows, which use may change.
func (c *rowCopier) withRows(blob *api.Blob, use func([]*fsm.Row) error) error {
	bytesBefore, itemsBefore := c.openBytes, c.openItems
	defer func() { c.openBytes, c.openItems, c.nested = bytesBefore, itemsBefore, c.nested-1 }()
	if c.nested++; blob.GetSize() < 0 || blob.GetSize() > maxOpenBytes-c.openBytes || c.nested > maxNesting {
		return errArchiveTooLarge
	}
	c.openBytes += blob.GetSize()
	data, err := c.read(blob)
	if err != nil {
		return err
	}
	if err := c.checkArchive(data); err != nil {
		return err
	}
	view, err := fsm.Unpack(data)
	if err != nil {
		return c.refuse(false, "an archive that can't be read")
	}
	return use(view.All())
}

// checkArchive checks, before an archive's rows are decoded, that this release knows their kinds and has the memory for them.
func (c *rowCopier) checkArchive(data []byte) error {
	var archive wire.Shelved
	if err := c.reserve(data, &archive); err != nil {
		return err
	}
	if proto.Unmarshal(data, &archive) != nil {
		return c.refuse(false, "an archive that can't be read")
	}
	if fsm.IsNewer(&archive) || len(archive.ProtoReflect().GetUnknown()) > 0 {
		return c.refuse(true, "an archive of another format")
	}
	for _, row := range archive.GetRows() {
		kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(row.GetKind()))
		if err != nil || len(row.ProtoReflect().GetUnknown()) > 0 {
			return c.refuse(true, fmt.Sprintf("a row of the kind %.80q", row.GetKind()))
		}
		if err := c.reserve(row.GetValue(), kind.Zero().Interface()); err != nil {
			return err
		}
	}
	return nil
}

func (c *rowCopier) reserve(encoded []byte, like proto.Message) error {
	if c.openItems += int64(wire.CountItems(encoded, like, maxOpenItems)); c.openItems > maxOpenItems {
		return errArchiveTooLarge
	}
	return nil
}

// reserveInflated counts what a fork's row holds in compressed form toward the limits. like is nil for a text.
func (c *rowCopier) reserveInflated(compressed []byte, like proto.Message) error {
	if len(compressed) == 0 {
		return nil
	}
	inflated := patch.Inflate(compressed, maxInflatedBytes+1)
	if c.openBytes += int64(len(inflated)); len(inflated) > maxInflatedBytes || c.openBytes > maxOpenBytes {
		return errArchiveTooLarge
	}
	if like == nil {
		return nil
	}
	return c.reserve(inflated, like)
}

// copyArchive copies an archive of a firm's rows, of a checkpoint's, or of a sweep's plan, and returns the copy. If check is not nil,
// it gets the rows first.
func (c *rowCopier) copyArchive(blob *api.Blob, check func([]*fsm.Row) error) (*api.Blob, error) {
	if copied := c.copied[blob.GetDigest()]; copied != nil && check == nil {
		return copied, nil
	}
	result := blob
	err := c.withRows(blob, func(all []*fsm.Row) error {
		if check != nil {
			if err := check(all); err != nil {
				return err
			}
		}
		kept, changed, err := c.copyRows(all)
		switch {
		case err != nil:
			return err
		case !changed:
			return c.keep(blob)
		}
		result, err = c.addRows(kept)
		return err
	})
	if c.copied == nil {
		c.copied = map[string]*api.Blob{}
	}
	c.copied[blob.GetDigest()] = result
	return result, err
}

func (c *rowCopier) addRows(all []*fsm.Row) (*api.Blob, error) {
	data, err := fsm.Pack(all)
	if err != nil {
		return nil, err
	}
	return c.add(data)
}

func (c *rowCopier) copyRows(all []*fsm.Row) (kept []*fsm.Row, changed bool, err error) {
	for _, row := range all {
		switch value := row.Value.(type) {
		case *api.LayerRule:
			// A checkpoint has the rules that an operator added to the firm's sandboxes, for its forks. Only denials travel.
			if !isSandboxDenial(value) {
				changed = true
				continue
			}
		case *officerpc.Plan:
			if row.Group != "" {
				return nil, false, c.refuse(false, "a plan among a firm's rows")
			}
		default:
			if !travels(row.Kind) || ownerOf(row) == "" {
				return nil, false, c.refuse(false, fmt.Sprintf("the row %s %.80q, which belongs to no run", row.Kind, row.Key))
			}
		}
		edited, err := c.copyMessage(row.Value.ProtoReflect())
		if err != nil {
			return nil, false, err
		}
		kept, changed = append(kept, row), changed || edited
	}
	return kept, changed, nil
}

func isSandboxDenial(r *api.LayerRule) bool {
	return r.GetLayer() == "sandbox" && strings.EqualFold(r.GetRule().GetAction(), "deny")
}

// copyMessage copies the blobs and archives that a message refers to, at any depth. It changes the message in place, and reports
// whether it did.
func (c *rowCopier) copyMessage(m protoreflect.Message) (changed bool, err error) {
	if len(m.GetUnknown()) > 0 {
		return false, c.refuse(true, fmt.Sprintf("a field of %s", m.Descriptor().FullName()))
	}
	if changed, err = c.edit(m); err != nil {
		return false, err
	}
	switch value := m.Interface().(type) {
	case *officerpc.Moment:
		before := len(value.GetRules())
		value.Rules = lists.Filter(value.GetRules(), isSandboxDenial)
		changed = changed || len(value.GetRules()) < before
	case *officerpc.PastManifest:
		return false, c.reserveInflated(value.GetCompressed(), &api.Manifest{})
	case *officerpc.FieldPath:
		return false, c.reserveInflated(value.GetText(), nil)
	case *api.Blob:
		return false, c.keep(value)
	case *wire.Shelf:
		before := value.GetBlob()
		value.Blob, err = c.copyArchive(before, nil)
		return value.GetBlob().GetDigest() != before.GetDigest(), err
	}
	visit := func(value protoreflect.Value) bool {
		var edited bool
		edited, err = c.copyMessage(value.Message())
		changed = changed || edited
		return err == nil
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap() && field.MapValue().Message() != nil:
			value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool { return visit(entry) })
		case field.IsMap() || field.Message() == nil:
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				visit(value.List().Get(i))
			}
		default:
			visit(value)
		}
		return err == nil
	})
	return changed, err
}

// refuseInFile is the refuse function of a rowCopier that reads a study file.
func refuseInFile(unknown bool, what string) error {
	if unknown {
		return studyfile.Newer("it has %s, which this release does not know", what)
	}
	return studyfile.Damaged("it has %s", what)
}
