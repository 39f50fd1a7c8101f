package server

import (
	"encoding/json"
	"errors"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/wire"
)

// jsonDecoder reads a request as the gateway does. It also keeps one fact that protojson loses: whether a firm's cache_read_weight
// was written as 0, or left out to get the default.
type jsonDecoder struct {
	*json.Decoder
	messages *runtime.JSONPb
}

func (d jsonDecoder) Decode(into any) error {
	var body json.RawMessage
	if err := d.Decoder.Decode(&body); err != nil {
		return err
	}
	if tooManyJSONItems(body) {
		return errors.New(status.Convert(errTooManyItems).Message())
	}
	if err := d.messages.Unmarshal(body, into); err != nil {
		return err
	}
	switch request := into.(type) {
	case *api.FirmSpec:
		var written writtenWeight
		if err := json.Unmarshal(body, &written); err != nil {
			return err
		}
		written.keepZero(request)
	case *api.RunSweepRequest:
		var written struct {
			Sweep struct {
				Cells []struct{ Firm writtenWeight }
			}
		}
		if err := json.Unmarshal(body, &written); err != nil {
			return err
		}
		for i, cell := range written.Sweep.Cells {
			cell.Firm.keepZero(request.GetSweep().GetCells()[i].GetFirm())
		}
	}
	return nil
}

// tooManyJSONItems applies wire.MaxItems roughly to valid JSON. It can't tell a map's entries from a message's fields, so it
// allows several values for each item. The gRPC call that follows makes the exact count.
func tooManyJSONItems(body []byte) bool {
	const valuesPerItem = 4
	objects, values, quoted := 0, 0, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '{' || c == '['):
			objects++
		case !quoted && c == ',':
			values++
		}
	}
	return objects > wire.MaxItems || values > valuesPerItem*wire.MaxItems
}

// writtenWeight reads cache_read_weight in both of the spellings that protojson accepts.
type writtenWeight struct {
	Snake any `json:"cache_read_weight"`
	Camel any `json:"cacheReadWeight"`
}

func (w writtenWeight) keepZero(spec *api.FirmSpec) {
	if (w.Snake != nil || w.Camel != nil) && spec.GetCacheReadWeight() == 0 {
		spec.FreeCacheReads = true
	}
}
