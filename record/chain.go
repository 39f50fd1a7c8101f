// Package record is the cluster's record: for each host, and for the servers, a chain of events in which every event holds
// the hash of the one before. Hosts and servers share the package. The host_*.go files run in the agent, which keeps its
// events in a file until the servers have them. The server_*.go files run on servers, which store, read and verify the chains.
// The other files define the chain and the kinds of event for every writer and reader, the `holdco` command included.
package record

import (
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

// Chain is the end of a hash chain: the sequence number and the hash of its last event. The zero value is an empty chain.
type Chain struct {
	Seq  uint64
	Hash string
}

// ChainAt returns the chain that ends at a stored head. A nil head gives an empty chain.
func ChainAt(head *wire.RecordHead) Chain { return Chain{head.GetSeq(), head.GetHash()} }

// Hash returns the hash of an encoded event, which the next event of the chain holds in its Previous field.
func Hash(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}

// Append gives events the chain's next sequence numbers and hashes, and returns the bytes to store for each. The events must
// never be encoded again, because the hashes cover these exact bytes.
func (c *Chain) Append(events ...*api.Event) (encoded [][]byte, err error) {
	encoded = make([][]byte, len(events))
	for i, event := range events {
		if encoded[i], err = c.appendOne(event, nil); err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

// appendOne appends one event. If detail is not nil, it is the event's detail, already encoded.
func (c *Chain) appendOne(event *api.Event, detail []byte) ([]byte, error) {
	event.Seq, event.Previous = c.Seq+1, c.Hash
	encoded, err := proto.Marshal(event)
	if err != nil {
		return nil, err
	}
	if detail != nil {
		encoded = appendField(encoded, eventDetail, detail)
	}
	*c = Chain{event.GetSeq(), Hash(encoded)}
	return encoded, nil
}

// accept reports whether a stored event continues the chain, and if so moves the chain's end to it. With allowGap, any event
// that has a later sequence number is accepted.
func (c *Chain) accept(event *api.Event, encoded []byte, allowGap bool) bool {
	ok := c.precedes(event) || allowGap && event.GetSeq() > c.Seq
	if ok {
		*c = Chain{event.GetSeq(), Hash(encoded)}
	}
	return ok
}

// precedes reports whether event directly follows the chain's last event.
func (c *Chain) precedes(event *api.Event) bool {
	return event.GetSeq() == c.Seq+1 && event.GetPrevious() == c.Hash
}
