package qemu

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"holdco/agent/driver"
)

func TestProbeSaysHowToGetQEMU(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := New(driver.Config{Dir: t.TempDir()}).Probe(t.Context(), nil); err == nil || !strings.Contains(err.Error(), installAdvice) {
		t.Error(err)
	}
}

func TestKVMIsChosenOnlyIfItBoots(t *testing.T) {
	type outcome struct {
		after time.Duration
		err   error
	}
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		kvm, emulated outcome
		want          bool
		err           error
	}{
		"KVM is first":         {kvm: outcome{after: time.Second}, emulated: outcome{after: time.Minute}, want: true},
		"KVM hangs":            {kvm: outcome{after: time.Hour}, emulated: outcome{after: time.Minute}},
		"KVM fails":            {kvm: outcome{err: broken}, emulated: outcome{after: time.Minute}},
		"there is no emulator": {kvm: outcome{after: time.Minute}, emulated: outcome{err: broken}, want: true},
		"both fail":            {kvm: outcome{err: broken}, emulated: outcome{err: broken}, err: broken},
	} {
		synctest.Test(t, func(t *testing.T) {
			got, err := race(t.Context(), func(ctx context.Context, kvm bool) error {
				o := map[bool]outcome{true: c.kvm, false: c.emulated}[kvm]
				select {
				case <-time.After(o.after):
					return o.err
				case <-ctx.Done():
					return ctx.Err()
				}
			})
			if got != c.want || !errors.Is(err, c.err) {
				t.Errorf("%s: got %t and %v", name, got, err)
			}
		})
	}
}
