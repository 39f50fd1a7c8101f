package netguard

import (
	"bufio"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/miekg/dns"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/policy"
)

// download requests a URL that endlessStream serves, and returns the reply's body once its first line has arrived.
func (w *testNet) download(c *http.Client, url string) io.Reader {
	w.Helper()
	reply := w.send(c, request("GET "+url, ""))
	body := bufio.NewReader(reply.Body)
	w.readUntil(body, "flowing")
	return body
}

// endlessStream sends the line "flowing", and then each line from the channel. It never ends the reply.
func endlessStream(lines <-chan string) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		for line := "flowing"; ; {
			stream(out, line+"\n")
			select {
			case line = <-lines:
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestAChangeOfPolicyClosesWhatItForbidsAndNothingElse(t *testing.T) {
	for name, c := range map[string]struct{ before, after, rule string }{
		"relayed":            {"allow cut.com", "deny cut.com", "deny cut.com"},
		"a request":          {"allow cut.com /big", "allow cut.com /small", ""},
		"now to be judged":   {"allow cut.com", "allow cut.com GET", "intercept"},
		"by address":         {"allow cut.com", "deny 203.0.113.1", "deny 203.0.113.1"},
		"turned into an ask": {"allow cut.com GET", "ask cut.com", "ask cut.com"},
	} {
		t.Run(name, func(t *testing.T) {
			bothVersions(t, func(w *testNet, client *http.Client) {
				late, more := make(chan string, 1), make(chan string, 1)
				w.site("cut.com", endlessStream(late))
				w.site("kept.com", endlessStream(more))
				w.setRules(c.before, "allow kept.com")
				cut, kept := w.download(client, "https://cut.com/big"), w.download(client, "https://kept.com/")
				w.setRules(c.after, "allow kept.com")
				late <- "sent after the change"
				if rest, err := io.ReadAll(cut); err == nil || len(rest) > 0 {
					w.Errorf("the download went on with %q, and ended with %v", rest, err)
				}
				more <- "still open"
				w.readUntil(bufio.NewReader(kept), "still open")
				if len(w.findRecords("net", "revoked=true", "rule="+c.rule))+len(w.findRecords("http", "revoked=true", "rule="+c.rule)) != 1 {
					w.Errorf("the records are %v", readLocked(w, &w.records))
				}
			})
		})
	}
}

func TestARulesExpiryClosesItsConnections(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("example.com:7000", echoBytes)
	w.setRules("allow example.com:7000")
	conn := w.connect("example.com:7000")
	if !echoes(conn, "hello") {
		t.Fatal("no echo")
	}
	rules := parseRules("allow example.com:7000")
	rules[0].ExpiresAt = timestamppb.New(time.Now().Add(50 * time.Millisecond))
	w.link.Update(Settings{Policy: must(policy.Compile([]policy.Layer{{Name: "test", Rules: rules}}, policy.Options{}))})
	w.expectReset(conn)
	w.awaitRecord("net", "revoked=true", "layer=default")
}

func TestAnAnswersExpiryCutsNothing(t *testing.T) {
	w := newTestNet(t)
	old := w.serveTCP("example.com:7000", echoBytes)
	w.setRules("allow example.com:7000")
	conn := w.connect("example.com:7000")
	if !echoes(conn, "hello") {
		t.Fatal("no echo")
	}
	w.setAddresses("example.com", "198.51.100.9")
	w.serveTCP("example.com:7000", echoBytes)
	w.link.resolver.answers.Add("example.com", answer{})
	w.setRules("allow example.com:7000", "allow unrelated.com")
	if !echoes(conn, "again") || !echoes(w.connect(old.String()), "a client that kept the old address") {
		t.Error("a name's new address cut its traffic")
	}
}

func TestWithdrawingASecretEndsTheRequestsThatUseIt(t *testing.T) {
	w := newTestNet(t)
	w.site("api.com", endlessStream(nil))
	w.settings.Secrets = []Secret{secretFor("api.com")}
	w.setRules("allow api.com")
	reply := w.send(w.client(true), request("GET https://api.com/", "", "X-Api-Key: "+placeholder))
	w.settings.Secrets = nil
	w.link.Update(w.settings)
	w.expect(summary(reply), "error")
	w.awaitRecord("http", "revoked=true", "rule=secret-host")
}

func TestStoppingASandboxCutsItsConnectionsAndDeniesOnlyNewOnes(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("example.com:7000", echoBytes)
	w.setRules("allow example.com:7000")
	conn := w.connect("example.com:7000")
	if !echoes(conn, "open") {
		t.Fatal("the connection was not relayed")
	}
	w.link.Update(Settings{})
	w.expectReset(conn)
	w.awaitRecord("transfer")
	if denials := w.findRecords("net", "action=deny"); len(denials) > 0 {
		t.Errorf("it was recorded as %v", denials)
	}
	w.query("example.com", dns.TypeA)
	w.awaitRecord("dns", "action=deny", "rule=no-policy")
}
