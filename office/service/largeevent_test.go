package service_test

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/record"
)

// emptyValues encodes an event's detail (a Protobuf Struct) that holds one list of count empty values. Each takes only two bytes.
func emptyValues(count int) []byte {
	field := func(number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	list := bytes.Repeat(field(1, nil), count)
	return field(1, append(field(1, []byte("list")), field(2, field(6, list))...))
}

func TestAnEventOfTooManyItemsIsKeptButNotDecoded(t *testing.T) {
	c, ctx := start(t), t.Context()
	a := c.join("a")
	dense := withDetail(must(proto.Marshal(&api.Event{Host: "a", Seq: 1, Kind: "test"})), emptyValues(4_000_000))
	plain := withDetail(must(proto.Marshal(&api.Event{Host: "a", Seq: 2, Kind: "test", Previous: record.Hash(dense)})), emptyValues(1000))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(a.Nodes.AddEvents(ctx, &wire.Events{Events: [][]byte{dense, plain}}))
	stream := must(c.ListEvents(ctx, &api.ListEventsRequest{Kind: "test"}))
	first, second := must(stream.Recv()).GetDetail().GetFields(), must(stream.Recv()).GetDetail().GetFields()
	must(c.VerifyEvents(ctx, &emptypb.Empty{}))
	runtime.ReadMemStats(&after)

	if !strings.Contains(first["omitted"].GetStringValue(), "250,000") || len(second["list"].GetListValue().GetValues()) != 1000 {
		t.Errorf("the first event says %q, and the second has %d values", first["omitted"], len(second["list"].GetListValue().GetValues()))
	}
	if objects := after.Mallocs - before.Mallocs; objects > 1_000_000 {
		t.Errorf("storing, reading and verifying it made %d objects", objects)
	}
	t.Logf("it allocated %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
}

// withDetail appends an encoded Struct to an encoded event, as the event's detail (field 7).
func withDetail(event, detail []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(event, 7, protowire.BytesType), detail)
}
