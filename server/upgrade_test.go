package server

import (
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/level"
	"holdco/internal/wire"
)

func TestNewFeaturesWaitUntilEveryServerIsUpgraded(t *testing.T) {
	tx := fsm.New().Begin(time.Now())
	tx.Put("a", "", &wire.Member{Instance: "a new field, which they keep"})
	if err := checkRowLevel(tx); err != nil {
		t.Errorf("a row that they know is refused: %v", err)
	}
	tx.Put("a", "", &wire.ServerState{})
	capped := &api.FirmSpec{MaxCost: 1}
	for part, err := range map[string]error{
		"holdco.wire.ServerState": checkRowLevel(tx),
		"`max_cost`":              checkRequestLevel(tx.View, api.Office_StartFirm_FullMethodName, capped),
	} {
		if err == nil || !strings.Contains(err.Error(), part+" has to wait until every server") {
			t.Errorf("for %s, the error is %v", part, err)
		}
	}
	tx.Put(levelKey, "", &wire.ClusterLevel{Level: level.Current})
	if rows, request := checkRowLevel(tx), checkRequestLevel(tx.View, api.Office_StartFirm_FullMethodName, capped); rows != nil || request != nil {
		t.Errorf("after the upgrade, the errors are %v and %v", rows, request)
	}
	if checkServerLevel(tx.View, 0) == nil {
		t.Error("an older server is let in after the upgrade")
	}
}
