package record

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// extractRig has a chain of ten events on the host a, and an extract of those about the firm ours: 2, 3, 4, 7 and 8.
type extractRig struct {
	t       *testing.T
	chain   [][]byte
	row     *wire.Extract
	batches map[string][][]byte
}

func (r *extractRig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *extractRig) store(events [][]byte) (*api.Blob, error) {
	blob := &api.Blob{Digest: fmt.Sprint(len(r.batches))}
	r.batches[blob.GetDigest()] = events
	return blob, nil
}

func (r *extractRig) load(blob *api.Blob) ([][]byte, error) { return r.batches[blob.GetDigest()], nil }

func (r *extractRig) open(_ context.Context, s *wire.Segment) ([]*wire.Segment, [][]byte, error) {
	return nil, r.batches[s.GetBlob().GetDigest()], nil
}

func newExtractRig(t *testing.T) *extractRig {
	r := &extractRig{t: t, batches: map[string][][]byte{}}
	var chain Chain
	for _, firm := range []string{"", "ours@1", "ours@1", "ours@1", "theirs@2", "ours@0", "ours@1", "ours@1", "theirs@2", ""} {
		encoded, err := chain.Append(&api.Event{Host: "a", Firm: firm, Kind: "net"})
		r.check(err)
		r.chain = append(r.chain, encoded...)
	}
	segment, _, head, err := Extend("a", nil, r.chain)
	r.check(err)
	segment.Blob, _ = r.store(r.chain)
	filter := Filter{Firms: map[string]bool{"ours": true}, Keep: func(e *api.Event) bool { return e.GetFirmId() == "1" }}
	segments, sealed, err := CopyChain(t.Context(), NewReader(r.open, []*wire.Segment{segment}, 0, math.MaxUint64, filter), "a", r.store)
	r.check(err)
	sealed.Head = head
	cluster, err := pki.NewCluster("s")
	r.check(err)
	seal, err := proto.Marshal(&wire.Seal{Time: timestamppb.Now(), Chains: []*wire.SealedChain{sealed}})
	r.check(err)
	r.row = &wire.Extract{Seal: seal, Ca: cluster.CA, Signature: cluster.Sign(SealPurpose, seal), Segments: segments, Firms: map[string]string{"ours@1": "ours@9"}}
	r.row.Segments, err = OpenExtract(r.row).Index(r.load, nil)
	r.check(err)
	return r
}

func TestAnExtractSaysWhatItHasAndLeavesOut(t *testing.T) {
	r := newExtractRig(t)
	extract := OpenExtract(r.row)
	got := extract.Verify(t.Context(), r.open)
	want := &api.Chain{Host: "a@" + extract.Cluster, Events: 5, Head: Hash(r.chain[9]),
		Imported: &api.ImportedChain{ClusterId: extract.Cluster, SignedAt: extract.Seal.GetTime(), LeftOut: 5, Stretches: 3, LastSeq: 8, LastHash: Hash(r.chain[7])}}
	if len(got) != 1 || !proto.Equal(got[0], want) {
		t.Errorf("got %v, want %v", got, want)
	}
	event, err := NewReader(r.open, extract.Segments("a"), 0, 10, Filter{Firm: "ours"}).Of(extract).Peek(t.Context())
	if err != nil || event.GetSeq() != 2 || event.GetPrevious() != Hash(r.chain[0]) || event.GetFirmId() != "9" || event.GetImportedFrom() != extract.Cluster {
		t.Errorf("the first event is %v, %v", event, err)
	}
}

func TestAnyChangeToAnExtractsEventsIsCaught(t *testing.T) {
	r := newExtractRig(t)
	digest := r.row.GetSegments()[0].GetBlob().GetDigest()
	good := r.batches[digest]
	changes := map[string][][]byte{"none left": nil}
	for i := range good {
		edited := slices.Clone(good)
		edited[i] = bytes.Replace(good[i], []byte("net"), []byte("dns"), 1)
		changes[fmt.Sprint("edited ", i)] = edited
		changes[fmt.Sprint("dropped ", i)] = slices.Delete(slices.Clone(good), i, i+1)
		changes[fmt.Sprint("repeated ", i)] = slices.Insert(slices.Clone(good), i, good[i])
		swapped, next := slices.Clone(good), (i+1)%len(good)
		swapped[i], swapped[next] = good[next], good[i]
		changes[fmt.Sprint("swapped ", i)] = swapped
	}
	// This event links to the one before it, and comes just before a stretch that is left out, so only the seal can show it.
	forged, err := (&Chain{4, Hash(r.chain[3])}).Append(&api.Event{Host: "a", Firm: "ours@1", Kind: "net"})
	r.check(err)
	changes["added"] = slices.Insert(slices.Clone(good), 3, forged...)
	for name, events := range changes {
		r.batches[digest] = events
		if _, err := OpenExtract(r.row).Index(r.load, nil); err == nil {
			t.Errorf("%s: it can be imported", name)
		}
		if got := OpenExtract(r.row).Verify(t.Context(), r.open); got[0].GetProblem() == "" {
			t.Errorf("%s: it verifies as %v", name, got)
		}
	}

	r.batches[digest] = good
	r.row.Seal = bytes.Replace(r.row.GetSeal(), []byte(Hash(r.chain[9])), []byte(Hash(r.chain[8])), 1)
	if got := OpenExtract(r.row).Verify(t.Context(), r.open); !strings.Contains(got[0].GetProblem(), "signature") {
		t.Errorf("with a changed seal, it verifies as %v", got)
	}
}
