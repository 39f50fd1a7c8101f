//go:build wrongclock

package main

import _ "holdco/internal/testbin/wrongclock" // for the tests of clocks that differ
