package record

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
)

// Rechain is for a data folder that is a copy, and whose record has parted from the one that the servers have. It puts
// the events that they lack after theirs, under new numbers, behind an event that says so.
func (l *Log) Rechain(fork *wire.RecordFork) error {
	l.shipping.Lock()
	defer l.shipping.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	events := []*api.Event{{Time: timestamppb.New(l.now()), Host: l.host, Kind: wire.RecordOpened, Detail: toStruct(map[string]any{"whole": false, "copy": true})}}
	for _, data := range l.pending {
		event := &api.Event{}
		if err := proto.Unmarshal(data, event); err != nil {
			return err
		}
		if event.GetSeq() > fork.GetShared() {
			events = append(events, event)
		}
	}
	var chain [][]byte
	seq, hash := fork.GetHead().GetSeq(), fork.GetHead().GetHash()
	for _, event := range events {
		seq++
		event.Seq, event.Previous = seq, hash
		data, err := proto.Marshal(event)
		if err != nil {
			return err
		}
		chain, hash = append(chain, data), wire.EventHash(data)
	}
	if err := l.file.replace(chain); err != nil {
		return err
	}
	l.seq, l.pending, l.size = seq, nil, 0
	for _, data := range chain {
		l.keep(data)
	}
	return nil
}
