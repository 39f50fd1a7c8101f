//go:build wrongclock

package main

import _ "holdco/internal/testenv/testbin/wrongclock" // Tests build with this tag to run nodes whose clocks differ.
