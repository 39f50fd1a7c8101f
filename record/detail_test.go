package record

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
)

// asStored returns an event whose detail has been encoded and decoded, as it is on its way through the record.
func asStored(t *testing.T, detail Detail) *api.Event {
	event := &api.Event{}
	must(t, proto.Unmarshal(appendField(nil, eventDetail, encodeDetail(detail)), event))
	return event
}

func TestTheFastEncodingAgreesWithJSON(t *testing.T) {
	texts := []string{"", "", "a", "a<b>\x00\"\u2028", "é", strings.Repeat("v", 300), "\xff", "\xed\xa0\x80", strings.Repeat("v", 64<<10-20)}
	numbers := []int64{0, -1, 443, math.MaxInt64, 1<<53 + 1}
	random, flat := rand.New(rand.NewPCG(1, 2)), 0
	text := func() string { return texts[random.IntN(len(texts))] }
	number := func() int64 { return numbers[random.IntN(len(numbers))] }
	for range 1000 {
		detail := Traffic{EventKind: KindNet, Host: text(), Revoked: random.IntN(2) == 0}
		for _, set := range []func(){
			func() { detail.Decision = &Decision{Reason: text()} },
			func() { detail.ModelReply = &ModelReply{Tokens: Tokens{Input: number()}} },
			func() { detail.Path, detail.Sent, detail.Stream = new(text()), new(number()), new(false) },
			func() { detail.Secrets = []string{text()} },
		} {
			if random.IntN(4) == 0 {
				set()
			}
		}
		if _, ok := encodeFlat(detail); ok {
			flat++
		}
		want, _ := ToStruct(detail)
		if got := asStored(t, detail).GetDetail(); !proto.Equal(got, want) {
			t.Fatalf("got %.400v, want %.400v", got, want)
		}
	}
	if flat < 300 {
		t.Errorf("only %d details were flat", flat)
	}
}

type everyType struct {
	*Decision
	Count  uint64         `json:"count"`
	Port   *int           `json:"port,omitzero"`
	Time   time.Time      `json:"time,omitzero"`
	Calls  []ToolResult   `json:"calls,omitzero"`
	ByKind map[string]int `json:"kinds,omitzero"`
}

func (everyType) Kind() string { return "test" }

func TestReadReturnsWhatWasWritten(t *testing.T) {
	want := everyType{&Decision{Action: "deny"}, 3, new(-1), time.Unix(5, 6).UTC(), []ToolResult{{"1", "no", true}}, map[string]int{"net": 2}}
	if got := Read[everyType](asStored(t, want)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	wrongTypes := Freeform("test", map[string]any{"action": 1, "count": "many", "time": true, "unknown": 1})
	if got := Read[everyType](asStored(t, wrongTypes)); !reflect.DeepEqual(got, everyType{Decision: &Decision{}, Port: new(0)}) {
		t.Errorf("absent keys and wrong types gave %+v", got)
	}
}

func TestTrafficSummaryHasTheKeysOfTraffic(t *testing.T) {
	tokens := Tokens{1, 2, 3, 4}
	written := Traffic{Host: "h", Port: new(443), Method: "GET", Path: new("/p"), ModelReply: &ModelReply{Tokens: tokens, Estimated: true}}
	if got, want := Read[TrafficSummary](asStored(t, written)), (TrafficSummary{"h", 443, "GET", "/p", tokens, true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMapStringsLeavesCopiesAlone(t *testing.T) {
	original := Traffic{EventKind: KindHTTP, Host: "h", Path: new("/p")}
	mapped := original
	mapped.Decision = &Decision{Action: "allow"}
	mapped.MapStrings(strings.ToUpper)
	got, err := json.Marshal(mapped)
	must(t, err)
	if string(got) != `{"action":"ALLOW","rule":"","layer":"","reason":"","host":"H","path":"/P"}` || mapped.Kind() != KindHTTP || *original.Path != "/p" {
		t.Errorf("got %s, and the original's path is %q", got, *original.Path)
	}
}
