package netguard

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/miekg/dns"
)

func describeAnswer(reply *dns.Msg) string {
	text := dns.RcodeToString[reply.Rcode]
	for _, rr := range reply.Answer {
		text += " " + rr.(*dns.A).A.String()
	}
	return text
}

func TestOnlyNamesThatARuleCouldAllowAreLookedUp(t *testing.T) {
	w := newTestNet(t)
	for _, name := range []string{"example.com", "a.b.wiki.org", "wiki.org", "evilexample.com", "example.com.evil.net", "bad.wiki.org"} {
		w.setAddresses(name, "203.0.113.9")
	}
	w.setRules("deny bad.wiki.org", "allow example.com:8443", "allow *.wiki.org")
	for name, want := range map[string]string{
		"example.com": "NOERROR 203.0.113.9", "ExAmPlE.CoM": "NOERROR 203.0.113.9", "a.b.wiki.org": "NOERROR 203.0.113.9",
		"wiki.org": "NXDOMAIN", "evilexample.com": "NXDOMAIN", "example.com.evil.net": "NXDOMAIN", "BAD.wiki.org": "NXDOMAIN",
		`secret\.data.wiki.org`: "NXDOMAIN", `a\000.wiki.org`: "NXDOMAIN", "203.0.113.9": "NXDOMAIN", ".": "NXDOMAIN",
	} {
		if got := describeAnswer(w.query(name, dns.TypeA)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	if got := slices.Compact(slices.Sorted(slices.Values(readLocked(w, &w.lookups)))); !slices.Equal(got, []string{"a.b.wiki.org", "example.com"}) {
		t.Errorf("the host looked up %q", got)
	}
	w.awaitRecord("dns", "host=bad.wiki.org", "action=deny", "rule=deny bad.wiki.org", "layer=test")
	w.awaitRecord("dns", "host=example.com", "action=allow", "addresses=[203.0.113.9]")
	w.expect(w.query("wiki.org", dns.TypeA).IsEdns0().String(), "", "no rule matches")
}

func TestOtherRecordTypesNeverLeave(t *testing.T) {
	w := newTestNet(t)
	w.setAddresses("example.com", "203.0.113.9", "2001:db8::9")
	w.setRules("allow example.com")
	for kind, want := range map[uint16]string{dns.TypeAAAA: "NOERROR", dns.TypeHTTPS: "NOERROR", dns.TypeTXT: "NOTIMP", dns.TypeAXFR: "NOTIMP"} {
		if got := describeAnswer(w.query("example.com", kind)); got != want {
			t.Errorf("%s: got %s, want %s", dns.Type(kind), got, want)
		}
	}
	if got := readLocked(w, &w.lookups); len(got) > 0 {
		t.Errorf("the host looked up %q", got)
	}
	w.awaitRecord("dns", "type=TXT", "rule=record-type")
}

func TestLookingUpAnAskNameFailsAndFilesOneQuestion(t *testing.T) {
	w := newTestNet(t)
	w.setAddresses("pypi.org", "203.0.113.9")
	w.setRules("ask pypi.org", "ask *.pypi.org")
	w.expect(describeAnswer(w.query("_https._tcp.pypi.org", dns.TypeSRV)), "NOTIMP") // apt asks for SRV before the address.
	w.expect(describeAnswer(w.query("pypi.org", dns.TypeA)), "NXDOMAIN")
	if asks, lookups := readLocked(w, &w.asks), readLocked(w, &w.lookups); !slices.Equal(asks, []string{"pypi.org:0"}) || len(lookups) > 0 {
		t.Errorf("asked %q and looked up %q", asks, lookups)
	}
	w.setRules("allow pypi.org")
	w.expect(describeAnswer(w.query("pypi.org", dns.TypeA)), "NOERROR 203.0.113.9")
}

func TestAnyResolverOverTCPIsNetguard(t *testing.T) {
	w := newTestNet(t)
	w.setAddresses("example.com", "203.0.113.9")
	w.setRules("allow example.com", "allow 198.51.100.53:53")
	conn := &dns.Conn{Conn: w.connect("198.51.100.53:53")}
	for _, c := range [][2]string{{"example.com.", "NOERROR 203.0.113.9"}, {"other.com.", "NXDOMAIN"}} {
		if err := conn.WriteMsg(new(dns.Msg).SetQuestion(c[0], dns.TypeA)); err != nil {
			t.Fatal(err)
		}
		w.expect(describeAnswer(must(conn.ReadMsg())), c[1])
	}
	w.expectNoDials()
}

func TestAResolverThatFailsIsNotANameThatIsMissing(t *testing.T) {
	w := newTestNet(t, func(w *testNet) {
		w.guard.config.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			if name == "flaky.com" {
				return nil, errors.New("timeout")
			}
			return w.resolve(ctx, name)
		}
	})
	w.setRules("allow *")
	w.expect(describeAnswer(w.query("flaky.com", dns.TypeA)), "SERVFAIL")
	w.expect(describeAnswer(w.query("missing.com", dns.TypeA)), "NXDOMAIN")
}

func TestALongAnswerFitsItsPacket(t *testing.T) {
	w := newTestNet(t)
	var addrs []string
	for i := range 100 {
		addrs = append(addrs, fmt.Sprint("203.0.113.", i))
	}
	w.setAddresses("example.com", addrs...)
	w.setRules("allow example.com")
	packet := w.link.answerPacket(must(new(dns.Msg).SetQuestion("example.com.", dns.TypeA).Pack()), true)
	var reply dns.Msg
	if err := reply.Unpack(packet); err != nil || len(packet) > dns.MinMsgSize || !reply.Truncated {
		t.Errorf("got %d bytes, truncated %v, error %v", len(packet), reply.Truncated, err)
	}
	if w.link.answerPacket([]byte("not DNS"), true) != nil || w.link.answerPacket(packet, true) != nil {
		t.Error("what is not a query was answered")
	}
}
