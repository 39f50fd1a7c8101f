package main

import (
	"fmt"
	"time"

	"holdco/internal/yamlfile"
)

// duration is a flag that reads a length of time as files spell it, days included.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	if err := (*yamlfile.Duration)(d).UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if *d <= 0 {
		return fmt.Errorf("%s is no time at all; write it like 90s, 1h30m or 2d", yamlfile.Quote(text))
	}
	return nil
}
