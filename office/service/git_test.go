package service_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/fsm"
	"holdco/internal/node"
	"holdco/internal/testenv/testcluster"
	"holdco/office/internal/officerpc"
	"holdco/office/service"
	"holdco/office/specfile"
	"holdco/server"
)

func TestARestoreRenewsGitPasswords(t *testing.T) {
	t.Parallel()
	old := start(t)
	old.join("a")
	must(old.StartFirm(t.Context(), specfile.Demo("acme")))
	var backup bytes.Buffer
	stream := must(old.SaveBackup(t.Context(), &emptypb.Empty{}))
	for chunk, err := stream.Recv(); !errors.Is(err, io.EOF); chunk, err = stream.Recv() {
		backup.Write(must(chunk, err).GetData())
	}
	restored := testcluster.StartWith(t, "new", func(folder *node.Folder) error {
		return server.Restore(t.Context(), folder, folder.Local, &backup, func() ([]byte, error) { return nil, nil }, service.RenewPasswords)
	})
	was, is := fsm.Get[*officerpc.Head](old.State().View(), "acme"), fsm.Get[*officerpc.Head](restored.State().View(), "acme")
	if len(is.GetSeed()) == 0 || bytes.Equal(is.GetSeed(), was.GetSeed()) || is.GetId() != was.GetId() {
		t.Errorf("the firm's head was %v, and is %v", was, is)
	}
}
