package clock

import (
	"testing"
	"time"
)

func TestClock(t *testing.T) {
	c := New()
	expect := func(what string, ahead time.Duration) {
		t.Helper()
		if got := -c.Offset(); (got - ahead).Abs() > 20*time.Second {
			t.Fatalf("%s: it is %s ahead of the machine, want %s", what, got, ahead)
		}
	}
	now := time.Now
	expect("at first", 0)
	c.Follow(now().Add(10*time.Minute), now())
	expect("after a leader that is ahead", 10*time.Minute)
	c.Follow(now().Add(5*time.Minute), now().Add(-6*time.Minute))
	expect("after an answer that was minutes on its way", 10*time.Minute)
	c.Follow(now().Add(-10*time.Minute), now())
	expect("after a leader that is behind", -10*time.Minute)
	c.Steer(c.Offset(), 1000*time.Minute)
	expect("after drifting toward the machine", -9*time.Minute)
	c.Lead(now().Add(-time.Hour))
	expect("as a leader, after an earlier time", -9*time.Minute)
	c.Lead(now().Add(10 * time.Minute))
	expect("as a leader, after a later time", 10*time.Minute)
	c.Lead(now().AddDate(1, 0, 0))
	expect("as a leader, after a time that can't have been right", 10*time.Minute)
	c.Steer(8*time.Hour, time.Second)
	expect("after a night's suspension", 8*time.Hour+10*time.Minute)
}
