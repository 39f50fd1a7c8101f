package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheManualsCallsParse(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md") // Glob fails only for a malformed pattern.
	blocks, calls := regexp.MustCompile("(?s)```sh\n(.*?)```"), 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range blocks.FindAllStringSubmatch(string(text), -1) {
			for _, args := range callsIn(t, block[1]) {
				calls++
				if _, err := parseCall(args); err != nil {
					t.Errorf("%s: holdco %q: %v", filepath.Base(page), args, err)
				}
			}
		}
	}
	if calls < 50 {
		t.Errorf("only %d calls were found", calls)
	}
}
