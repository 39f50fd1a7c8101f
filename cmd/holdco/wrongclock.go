//go:build wrongclock

package main

import _ "holdco/internal/testenv/testbin/wrongclock" // for the tests of clocks that differ
