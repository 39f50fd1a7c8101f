package yamlfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"holdco/internal/yamlfile"
)

type limits struct {
	Size  yamlfile.Size     `yaml:"size"`
	Count yamlfile.Count    `yaml:"count"`
	Wait  yamlfile.Duration `yaml:"wait"`
}

type sample struct {
	Name   string             `yaml:"name"`
	Limits limits             `yaml:",inline"`
	Tags   []string           `yaml:"tags"`
	On     bool               `yaml:"on"`
	Share  float64            `yaml:"share"`
	Small  int8               `yaml:"small"`
	Roles  map[string]*limits `yaml:"roles"`
	Extra  any                `yaml:"extra"`
}

func parse(text string) (sample, error) {
	var s sample
	_, err := yamlfile.Parse("f", []byte(text), &s)
	return s, err
}

func utf16(t *testing.T, text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	const text = "name: café 🙂\ntags: [a]\nroles:\n  ceo: {size: 1KiB}\n"
	const json = "{\n\t\"name\": \"caf\\u00e9 \\ud83d\\ude42\", \"tags\": \"a\",\n\t\"roles\": {\"ceo\": {\"size\": 1024}}, \"on\": false, \"extra\": null}"
	want := sample{Name: "café 🙂", Tags: []string{"a"}, Roles: map[string]*limits{"ceo": {Size: 1024}}}
	for how, saved := range map[string]string{
		"plain": text, "with a mark": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"),
		"with no last line end": strings.TrimSpace(text), "between markers": "---\n" + text + "---\n",
		"UTF-16": utf16(t, text, unicode.LittleEndian, unicode.UseBOM), "UTF-16BE with no mark": utf16(t, text, unicode.BigEndian, unicode.IgnoreBOM),
		"one value for a list": strings.Replace(text, "[a]", "a", 1), "JSON": json, "JSON with a mark": "\ufeff" + json,
		"merged": "name: café 🙂\ntags: a\nroles: {ceo: {<<: [{size: 1KiB}, {size: 5}]}}",
	} {
		if got, err := parse(saved); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %+v and %v", how, got, err)
		}
	}
}

func TestValuesReadAsPeopleWriteThem(t *testing.T) {
	wait := func(d time.Duration) sample { return sample{Limits: limits{Wait: yamlfile.Duration(d)}} }
	for text, want := range map[string]sample{
		"size: 2GiB": {Limits: limits{Size: 2 << 30}}, "size: 512 MB": {Limits: limits{Size: 512e6}}, "size: 1.5gi": {Limits: limits{Size: 3 << 29}},
		"count: 1M": {Limits: limits{Count: 1e6}}, "count: 1_000_000": {Limits: limits{Count: 1e6}}, "count: 1,000,000": {Limits: limits{Count: 1e6}},
		"count: 2.5 million": {Limits: limits{Count: 25e5}}, "count: 1e3": {Limits: limits{Count: 1000}}, "count: 010": {Limits: limits{Count: 10}},
		"wait: 90s": wait(90 * time.Second), "wait: 1h 30 min": wait(90 * time.Minute), "wait: 1.5 Days": wait(36 * time.Hour), "wait: 0": {},
		"name: no": {Name: "no"}, "name: 1.10": {Name: "1.10"}, "on: Yes": {On: true}, `share: ".5"`: {Share: 0.5},
		"tags:": {Tags: []string{}}, "roles: {ceo: }": {Roles: map[string]*limits{"ceo": {}}},
		"extra: {a: [1, 0.5, true, x]}": {Extra: map[string]any{"a": []any{int64(1), 0.5, true, "x"}}},
	} {
		if got, err := parse(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %+v and %v", text, got, err)
		}
	}
}

func TestARefusalHasTheLineTheCauseAndTheFix(t *testing.T) {
	bomb := "extra:\n- &a0 [x, x]\n"
	for i := range 25 {
		bomb += fmt.Sprintf("- &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range [][2]string{
		{"# only a comment", "f: the file is empty"},
		{"on: no\nnames: a", `f:2: unknown key "names"; did you mean "name"?`},
		{"{\n\"roles\": {\"ceo\": {\n\"colour\": 1}}}", `f:3: unknown key "colour" in roles.ceo; use count, size or wait`},
		{"{name:a}", "put a space after the colon"},
		{"name: a\nname: b", `f:2: the key "name" is already given on line 1`},
		{"name: a\n---\nname: b", "f:2: a second document"},
		{"roles:\n\tceo: {}", "indent with spaces"},
		{"name: a: b", `put quotes around a value that contains ": "`},
		{"```yaml\nname: a\n```", "f:1: not valid YAML or JSON: remove the Markdown fence"},
		{"name:\u00a0a\non: no", "f:1: not valid YAML or JSON: this line has a no-break space"},
		{"// mine\n{\n\"name\": \"a\"}", `f:1: not valid YAML or JSON: a comment starts with "#"`},
		{"name: !x", `put quotes around a value that starts with "!"`},
		{"name: {{x}}", "a key must be a word"},
		{"name: [a, b]", "f:1: name: expected one value, not a list"},
		{"- a", "expected keys with values"},
		{"tags:\n- a\n-\n", "f:3: tags: an entry of the list is empty"},
		{"on: no\nname: caf\xe9", "f:2: this line is not UTF-8"},
		{"name: a\x1b", "control character U+001B"},
		{"\xff\xfen", "cut short"},
		{"on: maybe", "not true or false"},
		{"share: 1,5", "not a number"},
		{"share: .nan", "not a number"},
		{"small: 256", "out of range"},
		{"count: 1.000", "could be read in two ways"},
		{"count: -1", "not a count"},
		{"size: 1.5", "not a size"},
		{"size: 9000PiB", "out of range"},
		{"wait: 90", "not a length of time"},
		{"extra: &a [*a]", "nested more than 64 deep"},
		{bomb, "more than 500000 values"},
		{"name: " + strings.Repeat("a", 4<<20), "larger than the limit"},
	} {
		_, err := parse(c[0])
		if _, ok := errors.AsType[*yamlfile.Error](err); !ok || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60q: got %v, want %s", c[0], err, c[1])
		}
	}
}

func TestAFileKnowsItsPlaceAndItsLines(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f.yaml")
	s := sample{Name: "default"}
	for _, unreadable := range []string{path, dir} {
		if _, err := yamlfile.Load(unreadable, &s); err == nil || !strings.HasPrefix(err.Error(), unreadable+": can't read it: ") {
			t.Errorf("got %v", err)
		}
	}
	if err := os.WriteFile(path, []byte("name:\nroles:\n  ceo:\n    size: 0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := yamlfile.Load(path, &s)
	if err != nil {
		t.Fatal(err)
	}
	if s.Name != "default" || f.Has("name") || !f.Has("roles.ceo.size") {
		t.Errorf("a key with no value should count as left out, and a zero as given: %+v", s)
	}
	if got := f.Path("../a"); got != filepath.Join(filepath.Dir(dir), "a") || f.Path("/a") != "/a" {
		t.Errorf("a relative path became %s", got)
	}
	for key, want := range map[string]string{"size": ":4: roles.ceo.size: bad", "wait": ":3: roles.ceo.wait: bad"} {
		if got := f.Locate(yamlfile.Under("roles.ceo", yamlfile.Fieldf(key, "bad"))); got.Error() != path+want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"name: a\nsize: 1 MB\nwait: 1h5m\ncount: 1k", `{"extra": [1e9, {"a": null}]}`, "roles: {a: &x {size: 1}, b: {<<: *x}}", "\xff\xfea\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(text); err != nil {
			if fault, ok := errors.AsType[*yamlfile.Error](err); !ok || fault.File != "f" || fault.Line > len(text)+1 {
				t.Errorf("got %#v", err)
			}
		}
	})
}
