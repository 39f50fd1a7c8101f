package firecracker

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/agent/driver"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestProbeSaysHowToGetFirecracker(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	d := New(driver.Config{Dir: t.TempDir()})
	_, err := d.Probe(t.Context(), nil)
	wantError(t, err, "no firecracker is on PATH", installAdvice)

	check(t, os.WriteFile(filepath.Join(dir, "firecracker"), []byte("#!/bin/sh\n"), 0o755))
	_, err = d.Probe(t.Context(), nil)
	wantError(t, err, "not an ELF program", installAdvice)
}

func TestCheckVersion(t *testing.T) {
	for _, good := range []string{"Firecracker v1.16.1\n\n", "Firecracker v1.17.0-dev\n", "Firecracker v2.0.0\n"} {
		check(t, checkVersion(good))
	}
	wantError(t, checkVersion("Firecracker v1.9.1\n"), "version 1.9", installAdvice)
	wantError(t, checkVersion("Firecracker v1.16.0\n"), "version 1.16.0", "1.16.1 or later")
	wantError(t, checkVersion("hello"), `"hello"`, installAdvice)
}

func TestStartNeedsAnImage(t *testing.T) {
	if _, err := New(driver.Config{}).Start(t.Context(), driver.Spec{Dir: t.TempDir()}); !errors.Is(err, driver.ErrNeedsImage) {
		t.Error(err)
	}
}
