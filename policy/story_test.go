package policy_test

import (
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/policy"
	"holdco/policy/profilefile"
)

var update = flag.Bool("update", false, "write what the policy answers into the stories")

// TestStories runs the scripts of commands and expected answers in testdata; testdata/README.md describes their format.
func TestStories(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no stories: ", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := string(must(os.ReadFile(path)))
			s := &story{dir: t.TempDir(), now: epoch}
			var got strings.Builder
			for line := range strings.Lines(want) {
				if !strings.HasPrefix(line, " ") {
					got.WriteString(line)
				}
				if command, ok := strings.CutPrefix(line, "> "); ok {
					for answer := range strings.Lines(s.play(strings.TrimSpace(command))) {
						got.WriteString("  " + strings.TrimSpace(strings.ReplaceAll(answer, s.dir+"/", "")) + "\n")
					}
				}
			}
			if *update {
				if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(want, got.String()); diff != "" {
				t.Errorf("-story +policy:\n%s", diff)
			}
		})
	}
}

var epoch = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type story struct {
	dir     string
	now     time.Time
	layers  []policy.Layer
	options policy.Options
	private []netip.Prefix
}

func (s *story) play(command string) string {
	verb, rest, _ := strings.Cut(command, " ")
	first, tail, _ := strings.Cut(rest, " ")
	switch verb {
	case "reset":
		s.layers, s.options, s.private = nil, policy.Options{}, nil
	case "rule":
		return s.addRule(first, tail)
	case "file":
		path := filepath.Join(s.dir, first)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err.Error()
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(tail, " | ", "\n")), 0o644); err != nil {
			return err.Error()
		}
	case "load":
		return s.load(first)
	case "asking":
		s.options.Ask = true
	case "private":
		s.private = append(s.private, netip.MustParsePrefix(first))
	case "clock":
		s.now = must(time.Parse(time.RFC3339, first))
	default:
		return s.ask(must(policy.Compile(s.layers, s.options)).WithPrivate(s.private), verb, strings.Fields(rest))
	}
	return ""
}

func (s *story) addRule(layer, text string) string {
	var in policy.RuleFile
	_, err := yamlfile.Parse("rule", []byte("{"+text+"}"), &in)
	if err == nil {
		err = policy.CheckRule(in.Rule())
	}
	if err != nil {
		return "refused: " + err.Error()
	}
	i := slices.IndexFunc(s.layers, func(l policy.Layer) bool { return l.Name == layer })
	if i < 0 {
		i, s.layers = len(s.layers), append(s.layers, policy.Layer{Name: layer})
	}
	s.layers[i].Rules = append(s.layers[i].Rules, in.Rule())
	return ""
}

func (s *story) load(name string) string {
	p, err := profilefile.Load(filepath.Join(s.dir, name))
	if err != nil {
		return "refused: " + err.Error()
	}
	s.layers = []policy.Layer{{Name: "profile", Rules: p.Rules}}
	return settings(p)
}

func settings(p *api.Profile) string {
	var words []string
	for _, pair := range [][2]any{
		{"name", p.Name}, {"image", p.Image}, {"isolation", p.Isolation}, {"cpus", p.Cpus}, {"memory", p.Memory}, {"disk", p.Disk},
		{"pids", p.Pids}, {"reserve.memory", p.Reserve.GetMemory()}, {"permit", p.Permit}, {"models", p.Models}, {"rules", len(p.Rules)},
	} {
		if text := fmt.Sprint(pair[1]); text != "" && text != "0" && text != "[]" {
			words = append(words, fmt.Sprint(pair[0], "=", text))
		}
	}
	return strings.Join(words, " ")
}

func (s *story) ask(p *policy.Policy, verb string, args []string) string {
	var d policy.Decision
	var perRequest bool
	padded := append(slices.Clone(args), "", "", "")
	switch verb {
	case "net":
		host, port := hostPort(args[0])
		d = p.Net(host, port, padded[1], padded[2], s.now)
	case "connect":
		d, perRequest = p.Connect(target(args[0], padded[1], padded[2]), s.now)
	case "grant":
		d = p.Grant(target(args[0], "", ""), args[1], args[2], s.now)
	case "lookup":
		d = p.Lookup(args[0], s.now)
	case "exec":
		d = p.Exec(args[0], args[1:], s.now)
	case "read", "write":
		d = p.FS(args[0], verb == "write", s.now)
	case "next-expiry":
		if at := p.NextExpiry(s.now); !at.IsZero() {
			return at.Format(time.RFC3339)
		}
		return "none"
	default:
		panic("no such command: " + verb)
	}
	if perRequest {
		d.Action += " per request"
	}
	return fmt.Sprintf("%s [%s] %s", d.Action, strings.TrimSuffix(d.Layer+": "+d.Rule, ": "), d.Reason)
}

func hostPort(s string) (string, int) {
	host, port, err := net.SplitHostPort(s)
	return host, must(strconv.Atoi(must(port, err)))
}

func target(nameAndPort, address, own string) policy.Target {
	name, port := hostPort(nameAndPort)
	addr, _ := netip.ParseAddr(address) // The address is optional, and stays zero if it is missing.
	return policy.Target{Name: name, Addr: addr, Port: port, Own: own == "own"}
}

func TestNoPolicyDeniesEverything(t *testing.T) {
	var p *policy.Policy
	connect, _ := p.Connect(policy.Target{Name: "example.com", Port: 443}, epoch)
	for i, d := range []policy.Decision{
		connect, p.Net("example.com", 443, "GET", "/", epoch), p.Lookup("example.com", epoch),
		p.Exec("ls", nil, epoch), p.FS("/tmp", false, epoch), p.WithPrivate(nil).Lookup("example.com", epoch),
	} {
		if d.Action != policy.Deny || d.Rule != "no-policy" {
			t.Errorf("question %d got %+v", i, d)
		}
	}
}

func TestOneBrokenRuleLeavesNoPolicy(t *testing.T) {
	p, err := policy.Compile([]policy.Layer{{Name: "role", Rules: []*api.Rule{{Action: "allow", Net: "*"}, nil}}}, policy.Options{})
	if p != nil || err == nil || !strings.HasPrefix(err.Error(), "layer role: rules.1.action") {
		t.Errorf("got %v and %v", p, err)
	}
}
