package record

import (
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

// Rechain repairs the record of a host whose data folder was restored from a copy, and so has forked from the record that
// the servers have. It continues from the servers' last event with an Opened event that has Copy set, and then with the
// host's events that the servers lack, under new sequence numbers.
func (l *Log) Rechain(fork *wire.RecordFork) error {
	l.shipping.Lock()
	defer l.shipping.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	opened := l.newEvent("", "", KindOpened)
	opened.Detail, _ = ToStruct(Opened{Copy: true})
	events := []*api.Event{opened}
	for _, data := range l.unshipped {
		event := &api.Event{}
		if err := proto.Unmarshal(data, event); err != nil {
			return err
		}
		if event.GetSeq() > fork.GetShared() {
			events = append(events, event)
		}
	}
	chain := ChainAt(fork.GetHead())
	encoded, err := chain.Append(events...)
	if err != nil {
		return err
	}
	if err := l.file.replace(encoded); err != nil {
		return err
	}
	l.chain, l.unshipped, l.unshippedSize = chain, nil, 0
	for _, data := range encoded {
		l.addUnshipped(data)
	}
	return nil
}
