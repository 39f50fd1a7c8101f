//go:build full

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"holdco/internal/testenv/need"
)

func (w *guardWorld) addRule(args ...string) (id string) {
	w.t.Helper()
	return decode[struct{ Rule struct{ ID string } }](w.t, w.holdco(append([]string{"rule", "add", "--json"}, args...)...).ok()).Rule.ID
}

// A download must stop before the `holdco rule` command that forbids it returns. To check that, the site writes in each line
// whether the command has returned yet, and the sandbox must never receive a line that says that it has.
func TestADownloadHasStoppedWhenTheRuleCommandReturns(t *testing.T) {
	need.Tool(t, "/usr/bin/curl")
	w := newGuardWorld(t, "namespace")
	var returned atomic.Bool
	w.sites.HandleFunc("/endless", func(out http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			fmt.Fprintf(out, "returned=%t\n", returned.Load())
			out.(http.Flusher).Flush()
		}
	})
	box := w.sandbox("reader", "", "--role", "analyst")
	for _, c := range []struct {
		url, layer string
		narrowed   []string
	}{
		{"http://open.test/endless", "--sandbox=reader", nil},
		{"https://open.test/endless", "--role=analyst", nil},
		{"https://open.test/endless", "--global", []string{"--method=GET"}},
		{"https://open.test/endless", "--final", []string{"--path=/endless"}},
	} {
		returned.Store(false)
		id := w.addRule(append([]string{"allow", c.layer, "--net=open.test"}, c.narrowed...)...)
		// Where netguard doesn't intercept, curl sees the test site's own certificate, which it accepts only with --insecure.
		download := w.spawn(box.shell("curl -sSN --insecure " + c.url + " || echo curl failed")...)
		download.await("returned=false")
		w.holdco("rule", "rm", id).ok()
		returned.Store(true)
		download.await("curl failed")
		if strings.Contains(download.log(), "returned=true") {
			t.Errorf("%v: bytes got through after `rule rm` had returned", c)
		}
		box.recorded(t, "action=allow rule="+id)
	}
	box.recorded(t, "kind=net host=open.test port=80 revoked=true action=deny", "kind=net port=443 revoked=true intercepted=true")

	returned.Store(false)
	w.addRule("allow", "--sandbox=reader", "--net=open.test")
	download := w.spawn(box.shell("curl -sSN http://open.test/endless || echo curl failed")...)
	download.await("returned=false")
	id := w.addRule("deny", "--final", "--net=*.test", "--ttl=1h")
	returned.Store(true)
	download.await("curl failed")
	if strings.Contains(download.log(), "returned=true") {
		t.Error("bytes got through after `rule add deny` had returned")
	}
	box.recorded(t, "revoked=true layer=final rule="+id)
}

func TestLayersAndExpiryReachARunningSandbox(t *testing.T) {
	need.Tool(t, "/usr/bin/curl")
	w := newGuardWorld(t, "namespace")
	w.sites.HandleFunc("/", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "reached") })
	base := write(t, "base.yaml", "rules: {action: deny, net: open.test, reason: the base says no}")
	box := w.sandbox("worker", "extends: "+base+"\nrules: {action: ask, net: other.test}", "--role", "analyst")
	visit := func() string {
		return box.bash(t, "", "curl -sS --resolve open.test:80:"+w.outside.address+" http://open.test/").ok()
	}
	w.addRule("allow", "--global", "--net=*.test")
	contains(t, visit(), "the base says no", "layer: profile base", "ask the operator")
	w.addRule("allow", "--role=another", "--net=open.test")
	contains(t, visit(), "the base says no")
	w.addRule("allow", "--role=analyst", "--net=open.test")
	contains(t, visit(), "reached")
	w.addRule("deny", "--sandbox=worker", "--net=open.test", "--reason=its own layer says no")
	contains(t, visit(), "its own layer says no")
	brief := w.addRule("allow", "--sandbox=worker", "--net=open.test", "--ttl=1s")
	eventually(t, "the rule expires", func() bool { return !strings.Contains(w.holdco("rule", "list").ok(), brief) })
	contains(t, visit(), "its own layer says no")
	w.addRule("allow", "--final", "--net=open.test")
	contains(t, visit(), "reached")
	contains(t, w.holdco("rule", "list").ok(), "final", "sandbox worker", "role analyst", "role another", "global")
	w.holdco("rule", "rm", "r-none").refused(1, "no rule", "holdco rule list")

	box.bash(t, "", "curl -sS http://other.test/").exits(6)
	box.recorded(t, "kind=dns host=other.test action=ask layer=profile")
}

func TestASecretRotatesAndOutlivesARestartOfTheAgent(t *testing.T) {
	need.Tool(t, "/usr/bin/curl")
	w := newGuardWorld(t, "namespace")
	sent := make(chan string, 10)
	w.sites.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		sent <- password
	})
	const profile = "rules: {action: allow, net: api.test}"
	box, other := w.sandbox("one", profile), w.sandbox("two", profile)
	use := func(key, want string) {
		t.Helper()
		// curl uses a copy of the CA file from the first call, as a long-running program would. So this fails if the agent's
		// restart changes the CA.
		box.bash(t, "", `cp -n "$SSL_CERT_FILE" trusted.pem; curl -sS --fail --cacert trusted.pem -u "me:`+key+`" https://api.test/`).ok()
		if got := <-sent; got != want {
			t.Errorf("the site got %q, want %q", got, want)
		}
	}
	use("$KEY", w.key)
	foreign := other.bash(t, "", "echo $KEY").ok()
	use(foreign, foreign)

	w.holdcoWithInput("made-up-rotated", "secret", "set", "key", "--host", "api.test").ok()
	use("$KEY", "made-up-rotated")
	w.agent.stop()
	w.agent = w.agent.node(w.agent.dir, "agent", "run")
	use("$KEY", "made-up-rotated")

	w.holdco("secret", "rm", "key").ok()
	contains(t, box.bash(t, "", `curl -sS -u "me:$KEY" http://api.test/`).ok(), "has been withdrawn")
}

func TestALocalModelServerIsMetered(t *testing.T) {
	need.Tool(t, "/usr/bin/curl")
	w := newGuardWorld(t, "namespace", "--allow-private", privateAddress+"/32")
	w.serveOn(w.listenOutside(8000), http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(out, `{"model":"small","choices":[{"message":{"role":"assistant","content":"Hello"},"finish_reason":"stop"}],
			"usage":{"prompt_tokens":12,"completion_tokens":3}}`)
	}))
	box := w.sandbox("thinker", `models: private.test:8000
rules:
  - {action: allow, net: "private.test:8000"}
  - {action: allow, net: "`+privateAddress+`:8000"}`)
	post := func(url string) string {
		return box.bash(t, "", `curl -sS -d '{"model":"small","messages":[{"role":"user","content":"Hi"}]}' http://`+url).ok()
	}
	contains(t, post("private.test:8000/v1/chat/completions"), "Hello")
	contains(t, post("private.test:8000/api/pull"), "only inference is open")
	contains(t, post(privateAddress+":8000/v1/chat/completions"), "reach it by that name")
	box.recorded(t, "kind=model model=small input=12 output=3 estimated=false", "kind=message role=user text=Hi", "kind=message source=model text=Hello")
}
