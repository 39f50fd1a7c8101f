package record

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

func TestADetailReadsAsItWouldByWayOfJSON(t *testing.T) {
	keys := []string{"", "host", "port", "ü", "\xff", strings.Repeat("k", 200)}
	values := []any{"", "a<b>\x00\"\u2028", "é", "\xff", "\xed\xa0\x80", strings.Repeat("v", 300), strings.Repeat("v", 64<<10-20),
		0, -1, 443, int64(math.MaxInt64), int64(1<<53 + 1), true, false, nil, 0.5, []string{"a"}}
	random, flat := rand.New(rand.NewPCG(1, 2)), 0
	for range 1000 {
		detail := map[string]any{}
		for range random.IntN(4) {
			detail[keys[random.IntN(len(keys))]] = values[random.IntN(len(values))]
		}
		if _, ok := wire.FlatDetail(detail); ok {
			flat++
		}
		var event api.Event
		must(t, proto.Unmarshal(wire.WithDetail(nil, encodeDetail(detail)), &event))
		if !proto.Equal(event.GetDetail(), toStruct(detail)) {
			t.Fatalf("%.80q became %.400v", detail, event.GetDetail())
		}
	}
	if flat < 300 {
		t.Errorf("only %d details were flat", flat)
	}
}
