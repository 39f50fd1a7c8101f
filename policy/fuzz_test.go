package policy_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

// FuzzRule checks that any text either gives an error that says where the fault is, or compiles to a rule that can't allow
// loopback, cloud metadata or a private address.
func FuzzRule(f *testing.F) {
	for _, seed := range []string{
		`{action: allow, net: "*.a.com:80-90", methods: [GET], paths: ["/a/**/b*"]}`, `{action: allow, net: "[::ffff:0:0/96]:*"}`,
		`{action: deny, exec: "/usr/**/r[m]", args: '-r\b'}`, "action: ask\nfs: /a\naccess: write\nexpires_at: 2030-01-01T00:00:00Z",
		`{"action": "allow", "net": "0.0.0.0/0", "paths": "**"}`, "<<: &a {net: bücher.example}\naction: allow",
	} {
		f.Add(seed, "b.a.com", "/a/%2e%2e/b")
	}
	f.Fuzz(func(t *testing.T, text, host, path string) {
		var in policy.RuleFile
		if _, err := yamlfile.Parse("rule", []byte(text), &in); err != nil {
			if _, ok := errors.AsType[*yamlfile.Error](err); !ok {
				t.Fatalf("%v is a %[1]T", err)
			}
			return
		}
		p, err := policy.Compile([]policy.Layer{{Name: "fuzz", Rules: []*api.Rule{in.Rule()}}}, policy.Options{})
		if err != nil {
			if _, ok := errors.AsType[*yamlfile.FieldError](err); !ok {
				t.Fatalf("%v names no key", err)
			}
			return
		}
		for _, d := range []policy.Decision{p.Net(host, 80, "GET", path, epoch), p.Exec(path, []string{host}, epoch), p.FS(path, true, epoch)} {
			if d.Action == "" || d.Layer == "" || d.Reason == "" {
				t.Errorf("a decision has no grounds: %+v", d)
			}
		}
		for _, closed := range []string{"127.0.0.1", "169.254.169.254", "::1", "10.0.0.1"} {
			if d := p.Net(closed, 80, "GET", path, epoch); d.Action != policy.Deny {
				t.Errorf("%s got %+v", closed, d)
			}
		}
	})
}

// FuzzCanonicalForms checks that making a host or a path canonical a second time changes nothing.
func FuzzCanonicalForms(f *testing.F) {
	for _, seed := range []string{"A.com.", "0x7f.1", "[::ffff:1.2.3.4]", "ｇ。com", "fe80::1%a", "/a/./%2E%2e/%7e%2f?q", "/%25%32e", "//;/.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if host, err := policy.CanonicalHost(text); err == nil {
			_, notAddress := netip.ParseAddr(host)
			if again, err := policy.CanonicalHost(host); again != host || notAddress != nil && strings.Trim(host, "abcdefghijklmnopqrstuvwxyz0123456789._-") != "" {
				t.Errorf("%q became %q, and then %q, %v", text, host, again, err)
			}
		}
		if path, err := policy.CanonicalPath(text); err == nil {
			if again, err := policy.CanonicalPath(path); again != path || strings.Contains(path+"/", "/../") {
				t.Errorf("%q became %q, and then %q, %v", text, path, again, err)
			}
		}
	})
}
