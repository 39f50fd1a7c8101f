package keeper

import (
	"strings"
	"testing"
)

func TestPickOwner(t *testing.T) {
	pick := func(uid int, hostRoot bool, table string) (owner, error) {
		return pickOwner(uid, uid, hostRoot, sameIDs(table), sameIDs(table))
	}
	const everyone = "0 0 4294967295\n"
	for range 100 {
		// A sandbox's user gets an odd id and its root an even id, so one sandbox's user is never another sandbox's root.
		o, err := pick(0, true, everyone)
		if err != nil || !o.Drawn || o.UID%2 != 1 || o.Spare != o.UID-1 || o.Spare < firstRandomID || o.UID >= firstRandomID+randomIDCount {
			t.Fatalf("the host's root got %+v and %v", o, err)
		}
	}
	if o, err := pick(0, false, "0 100000 65536\n"); err != nil || o.UID != nobody || o.Spare != nobody-1 {
		t.Errorf("a container's root got %+v and %v", o, err)
	}
	if o, err := pick(0, true, "0 0 1\n65534 65534 1\n"); err != nil || o.UID != nobody || o.Spare != 0 {
		t.Errorf("a root with one other user got %+v and %v", o, err)
	}
	for uid, table := range map[int]string{1234: everyone, 0: "0 1234 1\n"} {
		if o, err := pick(uid, false, table); err != nil || o.Drawn || o.Spare != 0 || len(o.keeperUIDs) != 1 || o.keeperUIDs[0].HostID != uid {
			t.Errorf("the ordinary user %d got %+v and %v", uid, o, err)
		}
	}
	if _, err := pick(0, true, "0 0 1\n"); err == nil || !strings.Contains(err.Error(), "run Holdco as an ordinary user") {
		t.Errorf("the host's root with no other user got %v", err)
	}
}
