package record

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
)

// fakeServers accepts events as real servers do: it skips repeats, and requires each new event to continue the chain.
type fakeServers struct {
	t      *testing.T
	down   bool
	events []*api.Event
	head   string
}

func (s *fakeServers) send(batch [][]byte) error {
	if s.down {
		return errors.New("down")
	}
	for _, data := range batch {
		event := &api.Event{}
		if err := proto.Unmarshal(data, event); err != nil {
			return err
		}
		if int(event.GetSeq()) <= len(s.events) {
			continue
		}
		if int(event.GetSeq()) != len(s.events)+1 || event.GetPrevious() != s.head {
			s.t.Fatalf("after %d events, this one breaks the chain: %v", len(s.events), event)
		}
		s.events, s.head = append(s.events, event), Hash(data)
	}
	return nil
}

func (s *fakeServers) want(kinds string) {
	s.t.Helper()
	var got []string
	for _, event := range s.events {
		if whole, ok := event.GetDetail().AsMap()["whole"]; ok && whole == false {
			got = append(got, "torn")
		}
		got = append(got, strings.TrimPrefix(event.GetKind(), "record_"))
	}
	if strings.Join(got, " ") != kinds {
		s.t.Errorf("the record is %q, want %q", got, kinds)
	}
}

// bare returns a Detail of the given kind that has no fields.
func bare(kind string) Detail { return Freeform(kind, map[string]any{}) }

func open(t *testing.T, path string) *Log {
	l, err := Open(path, "a", nil, time.Now)
	must(t, err)
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEventsOutliveAnOutageAndARestart(t *testing.T) {
	path, s := filepath.Join(t.TempDir(), "record"), &fakeServers{t: t}
	l := open(t, path)
	l.Append("", "", bare("one"))
	must(t, l.Ship(s.send))
	s.down = true
	l.Append("", "", bare("two"))
	if l.Ship(s.send) == nil {
		t.Error("shipping to no server succeeded")
	}
	must(t, l.Close(s.send))
	s.down = false
	must(t, open(t, path).Close(s.send))
	s.want("opened one two closed opened closed")
}

func TestTornTailIsMarked(t *testing.T) {
	path, s := filepath.Join(t.TempDir(), "record"), &fakeServers{t: t}
	l := open(t, path)
	l.Append("", "", bare("kept"))
	l.Append("", "", bare("lost"))
	must(t, l.file.close())
	must(t, os.Truncate(path, l.file.size-3))
	must(t, open(t, path).Close(s.send))
	s.want("opened kept torn opened closed")
}

func TestAnAgentThatCouldNotWriteItsFirstEventLeavesAMark(t *testing.T) {
	path, s := filepath.Join(t.TempDir(), "record"), &fakeServers{t: t}
	must(t, open(t, path).Close(s.send))
	l := open(t, path)
	must(t, l.file.close())
	must(t, os.Truncate(path, l.file.size-3))
	must(t, open(t, path).Close(s.send))
	s.want("opened closed torn opened closed")
}

func TestFileShrinksAndTheChainGoesOn(t *testing.T) {
	path, s := filepath.Join(t.TempDir(), "record"), &fakeServers{t: t}
	l := open(t, path)
	for range 3 {
		l.Append("", "", Freeform("large", map[string]any{"text": strings.Repeat("x", 3<<20)}))
	}
	l.Append("", "", Freeform("huge", map[string]any{"text": strings.Repeat("x", maxDetail)}))
	l.Append("", "", Freeform("bytes", map[string]any{"text": "a\xffb"}))
	must(t, l.Close(s.send))
	if info, err := os.Stat(path); err != nil || info.Size() > 1000 {
		t.Errorf("the file is %v, with the error %v", info, err)
	}
	must(t, open(t, path).Close(s.send))
	s.want("opened large large large huge bytes closed opened closed")
	if huge, mended := s.events[4].GetDetail().AsMap(), s.events[5].GetDetail().AsMap(); huge["omitted"] == nil || mended["text"] != "a\ufffdb" {
		t.Errorf("the details are %.100v and %v", huge, mended)
	}
}

func TestUnknownFormatIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	must(t, os.WriteFile(path, []byte("holdco-record 2\nnewer"), 0o600))
	_, err := Open(path, "a", nil, time.Now)
	if content, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "upgrade holdco") || !strings.HasSuffix(string(content), "newer") {
		t.Errorf("the error is %v, and the file holds %q", err, content)
	}
}

// fillDisk makes every write fail as on a full disk, until free is called.
func fillDisk(t *testing.T, l *Log) (free func()) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	file := l.file.file
	l.file.file = full
	return func() {
		l.file.file = file
		must(t, full.Close())
	}
}

func TestEventsWaitForAFullDisk(t *testing.T) {
	l, s := open(t, filepath.Join(t.TempDir(), "record")), &fakeServers{t: t}
	must(t, l.Ship(s.send))
	free := fillDisk(t, l)
	l.Append("", "", bare("one"))
	l.Append("", "", bare("two"))
	if trouble, err := l.Trouble(), l.Ship(s.send); !strings.Contains(trouble, "no space") || err == nil {
		t.Errorf("the trouble is %q, and shipping gave %v", trouble, err)
	}
	free()
	if trouble := l.Trouble(); trouble != "" {
		t.Error(trouble)
	}
	must(t, l.Close(s.send))
	s.want("opened one two closed")
}

func TestWhatCannotWaitIsCountedBySandboxAndKind(t *testing.T) {
	l, s := open(t, filepath.Join(t.TempDir(), "record")), &fakeServers{t: t}
	free := fillDisk(t, l)
	l.Append("f", "f.a", bare("kept"))
	l.queueSize += maxQueue
	for _, kind := range []string{"exec", "net", "exec"} {
		l.Append("f", "f.a", bare(kind))
	}
	l.Append("g", "g.b", bare("dns"))
	l.queueSize -= maxQueue
	free()
	must(t, l.Close(s.send))
	s.want("opened kept dropped dropped closed")
	for i, want := range []string{"f f.a map[events:3 kinds:map[exec:2 net:1]]", "g g.b map[events:1 kinds:map[dns:1]]"} {
		if e := s.events[2+i]; fmt.Sprint(e.GetFirm(), " ", e.GetSandbox(), " ", e.GetDetail().AsMap()) != want {
			t.Errorf("got %v, want %s", e, want)
		}
	}
}

func TestAFullBacklogStopsWorkAndLosesNothing(t *testing.T) {
	l, s := open(t, filepath.Join(t.TempDir(), "record")), &fakeServers{t: t}
	l.backlogLimit = 1000
	l.Append("", "", Freeform("large", map[string]any{"text": strings.Repeat("x", 1000)}))
	l.Append("", "", bare("after"))
	if trouble := l.Trouble(); !strings.Contains(trouble, "reach the servers") {
		t.Errorf("the trouble is %q", trouble)
	}
	must(t, l.Ship(s.send))
	if trouble := l.Trouble(); trouble != "" {
		t.Error(trouble)
	}
	s.want("opened large after")
}
