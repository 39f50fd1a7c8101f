package server

import (
	"testing"
	"time"
)

func TestOnlyAMajorityOfClocksMovesTheClustersTime(t *testing.T) {
	for _, c := range []struct {
		offsets []time.Duration
		servers int
		want    time.Duration
	}{
		{[]time.Duration{600}, 1, 600},
		{[]time.Duration{600, 0, 0}, 3, 0},
		{[]time.Duration{600, 0, -600}, 3, 0},
		{[]time.Duration{600, 5, 0}, 3, 5},
		{[]time.Duration{-600, -5}, 3, -5},
		{[]time.Duration{600, -600}, 2, 0},
		{[]time.Duration{600}, 3, 0},
	} {
		if got := majorityOffset(c.offsets, c.servers); got != c.want {
			t.Errorf("of %d servers, the offsets %d give %d; want %d", c.servers, c.offsets, got, c.want)
		}
	}
}
