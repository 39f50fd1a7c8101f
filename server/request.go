package server

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/wire"
)

// This file reads requests, and bounds the memory that reading a request can take.

const (
	// These limit a request that comes with no certificate or bearer token. Only Join accepts one, since its token is in the body.
	maxAnonymousSize     = 4 << 10
	anonymousReadTimeout = 10 * time.Second
)

var errTooManyItems = status.Error(codes.InvalidArgument, "the request has too many parts: the limit is 250,000 objects and entries of lists; split it, or use fewer rules")

// readRequest receives a request and decodes it. It refuses a request with more than wire.MaxItems nested messages and list entries.
func readRequest(receive func(any) error, into proto.Message) error {
	var raw emptypb.Empty // An Empty has no fields, so it keeps the whole message as unknown bytes.
	if err := receive(&raw); err != nil {
		return err
	}
	data := raw.ProtoReflect().GetUnknown()
	if wire.TooManyItems(data, into) {
		return errTooManyItems
	}
	return unmarshalRequest(data, into)
}

func unmarshalRequest(data []byte, into proto.Message) error {
	if err := proto.Unmarshal(data, into); err != nil {
		return status.Errorf(codes.InvalidArgument, "the request is no %s: %v", proto.MessageName(into), err)
	}
	return nil
}

// frameReader exposes the methods with which gRPC reads raw messages from its unexported stream type.
type frameReader interface {
	ReadMessageHeader(header []byte) error
	Read(size int) (mem.BufferSlice, error)
}

// readAnonymous reads a request of at most maxAnonymousSize. It bypasses gRPC's own reading, which has one size limit for all
// methods.
func readAnonymous(ctx context.Context, into proto.Message) error {
	frames, ok := grpc.ServerTransportStreamFromContext(ctx).(frameReader)
	if !ok {
		return errors.New("this build's gRPC can't limit the size of a request")
	}
	var data []byte
	done := make(chan error, 1)
	go func() { // The goroutine ends when the call does, at the latest.
		var err error
		data, err = readSmallFrame(frames)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return err
		}
		return unmarshalRequest(data, into)
	case <-time.After(anonymousReadTimeout):
		return status.Errorf(codes.Unavailable, "the request did not arrive within %s", anonymousReadTimeout)
	}
}

func readSmallFrame(frames frameReader) ([]byte, error) {
	var header [5]byte // The header has a flag for compression, and then the message's size.
	if err := frames.ReadMessageHeader(header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if header[0] != 0 || size > maxAnonymousSize {
		return nil, status.Errorf(codes.ResourceExhausted, "a request to join has at most %d bytes, and is not compressed", maxAnonymousSize)
	}
	content, err := frames.Read(int(size))
	defer content.Free()
	return content.Materialize(), err
}

// jsonDecoder reads a JSON request as grpc-gateway's own decoder does. It also keeps one fact that protojson loses: whether a
// firm's cache_read_weight was written as 0, or left out to get the default.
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

// tooManyJSONItems estimates, without decoding it, whether a valid JSON body is over the limit of wire.MaxItems. Plain fields don't
// count toward that limit but look like map entries here, so the estimate is generous. The gRPC call that follows counts exactly.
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
