package record

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// An extract is the part of a cluster's record that is about some firms, in a form that another cluster can keep and verify.
//
// Its events keep their bytes, and so their hashes. The links between them are not proof enough, because the events of other firms are
// left out: an event just before such a stretch could be changed or dropped, and no link would show it. So the cluster that makes an
// extract also signs a seal, which has a digest of the hashes of the events that it took from each chain.

const (
	// SealPurpose is the purpose for which a seal is signed.
	SealPurpose = "record seal 1"
	// ServersChain stands in for a host's name in the events that the servers themselves write. No real host can have this name.
	ServersChain = "(servers)"
	// An extract's batch is closed once it has batchBytes or batchEvents.
	batchBytes  = 1 << 20
	batchEvents = 10_000
)

// Extract reads an extract's row.
type Extract struct {
	Row *wire.Extract
	// Seal is empty if it can't be decoded. Only Verify and Index check its signature.
	Seal *wire.Seal
	// Cluster is the id of the cluster that recorded the events.
	Cluster string

	segments map[string][]*wire.Segment
}

// OpenExtract decodes an extract's seal, and sorts its segments by host.
func OpenExtract(row *wire.Extract) *Extract {
	x := &Extract{Row: row, Seal: &wire.Seal{}, Cluster: pki.ClusterIDOf(row.GetCa()), segments: map[string][]*wire.Segment{}}
	if wire.TooManyItems(row.GetSeal(), x.Seal) || proto.Unmarshal(row.GetSeal(), x.Seal) != nil {
		x.Seal.Reset()
	}
	for _, segment := range row.GetSegments() {
		x.segments[segment.GetHost()] = append(x.segments[segment.GetHost()], segment)
	}
	return x
}

// Segments returns the segments of one of the extract's chains, in a slice that the caller may change.
func (x *Extract) Segments(host string) []*wire.Segment { return slices.Clone(x.segments[host]) }

// Name returns how one of the extract's hosts is shown, so that it can't be taken for a host of this cluster.
func (x *Extract) Name(host string) string { return host + "@" + x.Cluster }

// HasFirm reports whether the extract may have events about a firm of this name.
func (x *Extract) HasFirm(name string) bool {
	for label := range x.Row.GetFirms() {
		if firm, _ := wire.SplitFirmLabel(label); firm == name {
			return true
		}
	}
	return false
}

// localize turns a stored event into what users see. x is nil for an event of this cluster's own.
func (x *Extract) localize(event *api.Event) {
	event.ImportedFrom = ""
	if x != nil {
		event.Firm, event.ImportedFrom = x.Row.GetFirms()[event.GetFirm()], x.Cluster
	}
	event.Firm, event.FirmId = wire.SplitFirmLabel(event.GetFirm())
}

// tally follows the events that an extract has of one chain.
type tally struct {
	host string
	end  Chain
	// stretches counts the places before end at which events are left out.
	events, stretches uint64
	hashes            hash.Hash
}

func newTally(host string) *tally { return &tally{host: host, hashes: sha256.New()} }

// add takes the next event. It checks the event's link to the one before, if that one is in the extract too.
func (t *tally) add(event *api.Event, encoded []byte) error {
	previous, skips := t.end.Seq, event.GetSeq() > t.end.Seq+1
	if event.GetHost() != t.host || !t.end.accept(event, encoded, skips) {
		return fmt.Errorf("event %d does not follow from event %d", event.GetSeq(), previous)
	}
	if skips {
		t.stretches++
	}
	t.events++
	t.hashes.Write([]byte(t.end.Hash))
	return nil
}

func (t *tally) digest() string { return hex.EncodeToString(t.hashes.Sum(nil)) }

// matches returns an error unless the events so far are exactly those that were sealed.
func (t *tally) matches(sealed *wire.SealedChain) error {
	switch {
	case t.events != sealed.GetEvents():
		return fmt.Errorf("it has %d events, and its cluster signed for %d", t.events, sealed.GetEvents())
	case t.digest() != sealed.GetDigest() || t.end.Seq > sealed.GetHead().GetSeq():
		return errors.New("its events are not those that its cluster signed for")
	}
	return nil
}

// StoreFunc stores a batch of encoded events as a blob.
type StoreFunc func(events [][]byte) (*api.Blob, error)

// CopyChain passes the matching events of a forward reader to store, in batches. It returns a segment for each batch, which has only
// the host and the blob, and the chain's entry for a seal, without its head. The filter's Keep gets events with no detail.
func CopyChain(ctx context.Context, r *Reader, host string, store StoreFunc) (segments []*wire.Segment, sealed *wire.SealedChain, err error) {
	t := newTally(host)
	var batch [][]byte
	size := 0
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		blob, err := store(batch)
		segments, batch, size = append(segments, &wire.Segment{Host: host, Blob: blob}), nil, 0
		return err
	}
	for r.advance(ctx) {
		event, err := decodeHeader(r.encoded)
		if err != nil {
			return nil, nil, err
		}
		r.imported.localize(event)
		if !r.filter.matches(event) {
			continue
		}
		if err := t.add(event, r.encoded); err != nil {
			return nil, nil, fmt.Errorf("the record of %s is not intact: %w; run `holdco events verify`", host, err)
		}
		if batch, size = append(batch, r.encoded), size+len(r.encoded); size >= batchBytes || len(batch) == batchEvents {
			if err := flush(); err != nil {
				return nil, nil, err
			}
		}
	}
	if r.err != nil {
		return nil, nil, r.err
	}
	err = flush()
	return segments, &wire.SealedChain{Host: host, Events: t.events, Digest: t.digest()}, err
}

func (x *Extract) checkSeal() error {
	if !x.Seal.GetTime().IsValid() || !pki.SignedBy(x.Row.GetCa(), SealPurpose, x.Row.GetSeal(), x.Row.GetSignature()) {
		return fmt.Errorf("the list of its events lacks the signature of cluster %s", x.Cluster)
	}
	return nil
}

// Verify checks that each of the extract's chains has exactly the events that were sealed, in order.
func (x *Extract) Verify(ctx context.Context, open OpenFunc) (results []*api.Chain) {
	origin := &api.ImportedChain{Sweep: x.Row.GetOwner(), ClusterId: x.Cluster, SignedAt: x.Seal.GetTime()}
	if err := x.checkSeal(); err != nil {
		return []*api.Chain{{Host: x.Name(""), Imported: origin, Problem: err.Error()}}
	}
	for _, sealed := range x.Seal.GetChains() {
		result := &api.Chain{Host: x.Name(sealed.GetHost()), Head: sealed.GetHead().GetHash(), Imported: proto.CloneOf(origin)}
		if err := x.verifyChain(ctx, open, sealed, &verifier{result: result}); err != nil {
			result.Problem = status.Convert(err).Message()
		}
		results = append(results, result)
	}
	return results
}

func (x *Extract) verifyChain(ctx context.Context, open OpenFunc, sealed *wire.SealedChain, v *verifier) error {
	host := sealed.GetHost()
	t, reader := newTally(host), NewReader(open, x.Segments(host), 0, math.MaxUint64, Filter{})
	for reader.advance(ctx) {
		event, err := decode(reader.encoded)
		if err != nil {
			return fmt.Errorf("the event after %d can't be read: %w", t.end.Seq, err)
		}
		if err := t.add(event, reader.encoded); err != nil {
			return err
		}
		switch v.result.Events++; event.GetKind() {
		case KindLost:
			v.addGap("after %d: the host dropped %d events", event.GetSeq()-1, Read[Lost](event).Events)
		case KindGap:
			gap := Read[Gap](event)
			v.addGap("at %d: events of %s may be lost after %d of %s, since %s", event.GetSeq(), event.GetSandbox(), gap.After, gap.Host, gap.Reason)
		}
	}
	if reader.err != nil {
		return reader.err
	}
	if err := t.matches(sealed); err != nil {
		return err
	}
	last := sealed.GetHead().GetSeq()
	if slices.Contains(x.Seal.GetBehind(), host) {
		v.addGap("after %d: the host did not answer when the sweep was exported, and may have had more events", last)
	}
	imported := v.result.GetImported()
	imported.LeftOut, imported.Stretches, imported.LastSeq, imported.LastHash = last-t.events, t.stretches, t.end.Seq, t.end.Hash
	if t.end.Seq < last {
		imported.Stretches++
	}
	return nil
}

// Index checks an extract that comes from outside the cluster, and returns the segments under which to store it. It reads the batches
// that CopyChain made, and trusts nothing else that their segments say, since a wrong description would hide events from readers.
// archive stores some segments in a blob.
func (x *Extract) Index(load func(*api.Blob) ([][]byte, error), archive func([]*wire.Segment) (*wire.Shelf, error)) ([]*wire.Segment, error) {
	if err := x.checkSeal(); err != nil {
		return nil, err
	}
	for _, host := range x.Seal.GetBehind() {
		if err := names.Check("host", host); err != nil {
			return nil, err
		}
	}
	var all []*wire.Segment
	unread := maps.Clone(x.segments)
	for _, sealed := range x.Seal.GetChains() {
		host := sealed.GetHost()
		if host != ServersChain && names.Check("host", host) != nil || unread[host] == nil {
			return nil, fmt.Errorf("it lacks the events of the host %.80q", host)
		}
		segments, err := x.indexChain(sealed, load, archive)
		if err != nil {
			return nil, fmt.Errorf("the record of %s is not intact: %w", host, err)
		}
		all = append(all, segments...)
		delete(unread, host)
	}
	if len(unread) > 0 {
		return nil, errors.New("it has events of a host that its cluster did not sign for")
	}
	return all, nil
}

func (x *Extract) indexChain(sealed *wire.SealedChain, load func(*api.Blob) ([][]byte, error), archive func([]*wire.Segment) (*wire.Shelf, error)) ([]*wire.Segment, error) {
	t := newTally(sealed.GetHost())
	var segments []*wire.Segment
	for _, batch := range x.segments[sealed.GetHost()] {
		events, err := load(batch.GetBlob())
		if err != nil {
			return nil, err
		}
		segment, err := x.describe(t, events)
		if err != nil {
			return nil, err
		}
		segment.Blob, segments = batch.GetBlob(), append(segments, segment)
		for parent, start, end := NextArchive(segments); parent != nil; parent, start, end = NextArchive(segments) {
			if parent.Shelf, err = archive(segments[start:end]); err != nil {
				return nil, err
			}
			segments = slices.Replace(segments, start, end, parent)
		}
	}
	return segments, t.matches(sealed)
}

// describe adds a batch of events to a tally, and returns the segment that describes them.
func (x *Extract) describe(t *tally, events [][]byte) (*wire.Segment, error) {
	if len(events) == 0 {
		return nil, fmt.Errorf("the batch after event %d is empty", t.end.Seq)
	}
	segment := &wire.Segment{Host: t.host}
	for _, encoded := range events {
		event, err := decodeHeader(encoded)
		if err != nil {
			return nil, fmt.Errorf("the event after %d can't be read: %w", t.end.Seq, err)
		}
		if err := t.add(event, encoded); err != nil {
			return nil, err
		}
		firm, _ := wire.SplitFirmLabel(event.GetFirm())
		if x.Row.GetFirms()[event.GetFirm()] == "" || event.GetSandbox() != "" && !strings.HasPrefix(event.GetSandbox(), firm+".") {
			return nil, fmt.Errorf("event %d is about another firm or sandbox than the sweep's", event.GetSeq())
		}
		widen(segment, segmentOf(event))
	}
	return segment, nil
}
