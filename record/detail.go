package record

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"holdco/internal/wire"
)

// encodeDetail returns a Struct in Protobuf's encoding.
func encodeDetail(detail map[string]any) []byte {
	data, ok := wire.FlatDetail(detail)
	if !ok {
		data, _ = proto.Marshal(toStruct(detail)) // only text that isn't UTF-8 could fail
	}
	return data
}

// toStruct goes by way of JSON, which takes any slice and mends text that is not UTF-8.
func toStruct(detail map[string]any) *structpb.Struct {
	out := &structpb.Struct{}
	text, err := json.Marshal(detail)
	if err == nil && len(text) > maxDetail {
		err = fmt.Errorf("the detail has %d bytes, above the limit of %d", len(text), maxDetail)
	}
	if err == nil && detail != nil {
		err = out.UnmarshalJSON(text)
	}
	if err != nil {
		out.Fields = map[string]*structpb.Value{"omitted": structpb.NewStringValue(err.Error())}
	}
	return out
}
