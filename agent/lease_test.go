package agent

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestLeaseLapsesUnlessExtended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l lease
		if l.extend(time.Now(), -time.Second); l.held() {
			t.Fatal("a reply that came after its term gave a lease")
		}
		l.extend(time.Now(), 15*time.Second)
		first, err := l.wait(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		time.Sleep(10 * time.Second)
		l.extend(start, 25*time.Second)
		l.extend(start, 20*time.Second) // an older reply that arrives late
		if <-first.Done(); time.Since(start) != 25*time.Second || l.held() {
			t.Fatalf("the lease lapsed after %s", time.Since(start))
		}

		time.AfterFunc(time.Minute, func() { l.extend(time.Now(), 15*time.Second) })
		second, err := l.wait(t.Context())
		if err != nil || second.Err() != nil {
			t.Fatalf("no new lease: %v", err)
		}
		if l.stop(); second.Err() == nil {
			t.Error("the lease outlived its agent")
		}
	})
}
