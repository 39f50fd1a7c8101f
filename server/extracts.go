package server

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/record"
)

// This file lets an extension take a part of the record to another cluster (see record.Extract), and has the record's readers read
// the parts that came from other clusters. Those stay in rows of their own, so they never mix with the chains of this cluster's hosts.

// storedChain is a chain that can be read: one of this cluster's, or the part of another cluster's that an extract has.
type storedChain struct {
	// key is unique among all chains. For a chain of this cluster's, it is the host's name.
	key, host string
	last      uint64
	extract   *record.Extract
}

func storedChains(view *fsm.View) (chains []storedChain) {
	for _, row := range chainHeads(view) {
		chains = append(chains, storedChain{key: row.Key, host: row.Key, last: row.Value.(*wire.RecordHead).GetSeq()})
	}
	for _, row := range view.Rows(proto.MessageName(&wire.Extract{}), "") {
		extract := record.OpenExtract(row.Value.(*wire.Extract))
		for _, sealed := range extract.Seal.GetChains() {
			chains = append(chains, storedChain{row.Key + "/" + sealed.GetHost(), sealed.GetHost(), sealed.GetHead().GetSeq(), extract})
		}
	}
	return chains
}

func (s *Server) readChain(view *fsm.View, chain storedChain, first, last uint64, filter record.Filter) *record.Reader {
	if chain.extract != nil {
		return record.NewReader(s.openSegment, chain.extract.Segments(chain.host), first, last, filter).Of(chain.extract)
	}
	return record.NewReader(s.openSegment, segmentsOf(view, chain.host), first, last, filter)
}

// hostsBehind is FlushHosts for a reader of one firm's events, or of all if firm is empty. It adds the hosts of other clusters that
// had not answered when those events were exported.
func (s *Server) hostsBehind(ctx context.Context, firm string) []string {
	behind := s.FlushHosts(ctx)
	for _, row := range fsm.List[*wire.Extract](s.state.View(), "") {
		extract := record.OpenExtract(row)
		for _, host := range extract.Seal.GetBehind() {
			if name := extract.Name(host); !slices.Contains(behind, name) && (firm == "" || extract.HasFirm(firm)) {
				behind = append(behind, name)
			}
		}
	}
	return behind
}

// BehindAtExport returns the hosts of another cluster that had not answered when it exported the events of the firm with this name and id.
func BehindAtExport(view *fsm.View, name, id string) (behind []string) {
	for _, row := range fsm.List[*wire.Extract](view, "") {
		if slices.Contains(slices.Collect(maps.Values(row.GetFirms())), wire.FirmLabel(name, id)) {
			behind = append(behind, record.OpenExtract(row).Seal.GetBehind()...)
		}
	}
	return behind
}

// ExtractEvents passes the events of this cluster's own chains that match a filter to store, and returns a signed extract of them,
// whose Firms the caller fills in. behind lists the hosts whose latest events may be missing. If there are none, and no
// event matches, it returns nil.
func (s *Server) ExtractEvents(ctx context.Context, view *fsm.View, filter record.Filter, behind []string, store record.StoreFunc) (*wire.Extract, error) {
	extract, seal := &wire.Extract{Ca: s.identity.CA}, &wire.Seal{Time: timestamppb.New(s.Now()), Behind: behind}
	for _, row := range chainHeads(view) {
		head := row.Value.(*wire.RecordHead)
		reader := s.readChain(view, storedChain{host: row.Key}, 0, head.GetSeq(), filter)
		segments, sealed, err := record.CopyChain(ctx, reader, row.Key, store)
		if err != nil {
			return nil, err
		}
		if len(segments) > 0 {
			sealed.Head = &wire.RecordHead{Seq: head.GetSeq(), Hash: head.GetHash()}
			extract.Segments, seal.Chains = append(extract.Segments, segments...), append(seal.Chains, sealed)
		}
	}
	if len(seal.Chains)+len(behind) == 0 {
		return nil, nil
	}
	var err error
	extract.Seal, err = proto.Marshal(seal)
	extract.Signature = s.identity.Sign(record.SealPurpose, extract.GetSeal())
	return extract, err
}

// CopyExtract is ExtractEvents for an extract that this cluster has imported. The copy keeps the signature of the cluster that
// recorded the events.
func (s *Server) CopyExtract(ctx context.Context, row *wire.Extract, store record.StoreFunc) (*wire.Extract, error) {
	extract, copied := record.OpenExtract(row), proto.CloneOf(row)
	copied.Segments, copied.Owner = nil, ""
	for _, sealed := range extract.Seal.GetChains() {
		reader := s.readChain(nil, storedChain{host: sealed.GetHost(), extract: extract}, 0, sealed.GetHead().GetSeq(), record.Filter{})
		segments, _, err := record.CopyChain(ctx, reader, sealed.GetHost(), store)
		if err != nil {
			return nil, err
		}
		copied.Segments = append(copied.Segments, segments...)
	}
	return copied, nil
}

// RecordedFirms returns, as NAME@ID, every firm with one of these names that the record has events about.
func (s *Server) RecordedFirms(ctx context.Context, view *fsm.View, names map[string]bool) (map[string]bool, error) {
	labels := map[string]bool{}
	note := func(event *api.Event) bool {
		labels[wire.FirmLabel(event.GetFirm(), event.GetFirmId())] = true
		return false
	}
	for _, row := range chainHeads(view) {
		reader := s.readChain(view, storedChain{host: row.Key}, 0, row.Value.(*wire.RecordHead).GetSeq(), record.Filter{Firms: names, Keep: note})
		if _, err := reader.Peek(ctx); err != nil {
			return nil, err
		}
	}
	for _, extract := range fsm.List[*wire.Extract](view, "") {
		for _, label := range extract.GetFirms() {
			labels[label] = true
		}
	}
	return labels, nil
}
