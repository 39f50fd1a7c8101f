package record

import (
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
)

func TestDecodeHeaderAgreesWithAFullDecode(t *testing.T) {
	whole, err := proto.Marshal(&api.Event{Host: "a", Seq: 300, Kind: "net", Previous: "00ff"})
	if err != nil {
		t.Fatal(err)
	}
	whole = appendField(whole, eventDetail, encodeDetail(Traffic{Decision: &Decision{}, Host: "é.test", Port: new(443), Revoked: true}))
	if event, err := decodeHeader(whole); err != nil || event.GetSeq() != 300 || event.GetDetail() != nil {
		t.Fatalf("a flat event gave %v, %v", event, err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 30_000 {
		damaged := slices.Clone(whole)
		for range 1 + random.IntN(2) {
			switch at := random.IntN(len(damaged)); random.IntN(6) {
			case 0:
				damaged = slices.Delete(damaged, at, at+1)
			case 1:
				damaged = append(damaged, whole[at%len(whole):]...)
			default:
				damaged[at] = byte(random.IntN(1 << random.IntN(9)))
			}
		}
		want := &api.Event{}
		unreadable := proto.Unmarshal(damaged, want)
		got, err := decodeHeader(damaged)
		got.Detail, want.Detail = nil, nil
		if (err == nil) != (unreadable == nil) || err == nil && !proto.Equal(got, want) {
			t.Fatalf("%x gave %v, %v; want %v, %v", damaged, got, err, want, unreadable)
		}
	}
}
