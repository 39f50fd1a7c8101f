//go:build full

package office_test

import "testing"

func TestManyRandomCallsBreakNoRule(t *testing.T) { makeRandomCalls(t, 16, 5) }
