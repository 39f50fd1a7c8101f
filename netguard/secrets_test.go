package netguard

import (
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const (
	realKey     = "made-up-value-0123456789abcdef"
	placeholder = "holdco-placeholder-for-tests"
)

func secretFor(hosts ...string) Secret {
	return Secret{Name: "key", Placeholder: placeholder, Value: realKey, Hosts: hosts}
}

func basic(text string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(text)) }

// serveRequestLog serves a site, and returns a channel with the text of each request that the site gets.
func (w *testNet) serveRequestLog(name string) <-chan string {
	requests := make(chan string, 100)
	w.site(name, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprint(r.RequestURI, " ", r.Header, " ", string(body))
	})
	return requests
}

func TestThePlaceholderIsSwappedInCredentialHeadersOnly(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		requests := w.serveRequestLog("api.com")
		w.settings.Secrets = []Secret{secretFor("API.com.")}
		w.settings.Secrets[0].Value += "\n"
		w.setRules("allow api.com")
		for sent, want := range map[string]string{
			"X-Api-Key: " + placeholder:                     "X-Api-Key:[" + realKey + "]",
			"Authorization: Bearer " + placeholder:          "Authorization:[Bearer " + realKey + "]",
			"Authorization: " + basic("git:"+placeholder):   "Authorization:[" + basic("git:"+realKey) + "]",
			"Authorization: " + basic("someone:elses-word"): "Authorization:[" + basic("someone:elses-word") + "]",
			"User-Agent: " + placeholder:                    "User-Agent:[" + placeholder + "]",
		} {
			w.expect(fetch(c, request("POST https://api.com/"+placeholder+"?k="+placeholder, placeholder, sent)), "200")
			w.expect(await(w, requests), "/"+placeholder+"?k="+placeholder, want, "] "+placeholder)
		}
		w.awaitRecord("http", "action=allow", "secrets=[key]")

		w.settings.Secrets[0].Value = "rotated-without-a-restart"
		w.link.Update(w.settings)
		w.expect(fetch(c, request("GET https://api.com/", "", "X-Api-Key: "+placeholder)), "200")
		w.expect(await(w, requests), "/", "rotated-without-a-restart")
		if n := len(w.findRecords("net")); n != 1 {
			w.Errorf("that took %d connections", n)
		}
	})
}

func TestASecretGoesOnlyToItsHostOverVerifiedTLS(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		api, other, key := w.serveRequestLog("api.com"), w.serveRequestLog("other.com"), "X-Api-Key: "+placeholder
		listener, _ := w.listen("impostor.com:443")
		w.serveHTTP(tls.NewListener(listener, w.serverTLS("other.com")), func(http.ResponseWriter, *http.Request) { w.Error("the impostor got a request") })
		w.settings.Secrets = []Secret{secretFor("api.com", "impostor.com")}
		w.setRules("allow other.com:443 GET", "allow other.com:80", "allow api.com", "allow impostor.com")

		w.expect(fetch(c, request("GET https://other.com/", "", key)), "403", "the secret key is not for other.com")
		w.expect(fetch(c, request("GET http://other.com/", "", "Authorization: "+basic("x:"+placeholder))), "403", "secret-host")
		w.expect(exchangeRaw(tls.Client(w.connect("other.com:443"), w.guestTLS("other.com")),
			"GET / HTTP/1.1\r\nHost: api.com\r\n"+key+"\r\n\r\n"), "403", "host-mismatch")
		w.expect(fetch(c, request("GET http://api.com/", "", key)), "403", "only over TLS")
		w.expect(fetch(c, request("TRACE https://api.com/", "", key)), "403", "secret-echo")
		w.expect(fetch(c, request("GET https://impostor.com/", "", key)), "502", "certificate")
		if len(api)+len(other) > 0 {
			w.Error("a refused request went out")
		}
		w.awaitRecord("http", "host=other.com", "rule=secret-host", "action=deny")
	})
}

func TestASecretDoesNotComeBackInAReply(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.site("api.com", func(out http.ResponseWriter, r *http.Request) {
			said := r.Header.Get("Authorization")
			out.Header().Set("X-Said", said)
			switch r.URL.Path {
			case "/whole":
				_, _ = io.WriteString(out, "<"+said+">")
			case "/dribbled":
				for _, b := range []byte("<" + said + ">") {
					_, _ = out.Write([]byte{b})
					out.(http.Flusher).Flush()
				}
				out.Header().Set(http.TrailerPrefix+"X-Last", said)
			case "/compressed":
				out.Header().Set("Content-Encoding", "gzip")
				z := gzip.NewWriter(out)
				_, _ = io.WriteString(z, "<"+said+">")
				z.Close()
			case "/strange":
				out.Header().Set("Content-Encoding", "rot13")
				_, _ = io.WriteString(out, said)
			}
		})
		w.settings.Secrets = []Secret{secretFor("api.com")}
		w.setRules("allow api.com")
		for _, path := range []string{"/whole", "/dribbled", "/compressed"} {
			for _, credential := range []string{"Bearer " + placeholder, basic("git:" + placeholder)} {
				reply := w.send(c, request("GET https://api.com"+path, "", "Authorization: "+credential, "Accept-Encoding: gzip"))
				all := fmt.Sprint(summary(reply), reply.Header, reply.Trailer)
				reply.Body.Close()
				w.expect(all, "200 <B", "***>")
				if strings.Contains(all, realKey[4:]) || strings.Contains(all, basic("git:" + realKey)[10:]) {
					w.Errorf("%s shows the secret: %s", path, all)
				}
			}
		}
		w.expect(fetch(c, request("GET https://api.com/strange", "", "Authorization: "+placeholder)), "502", "encoding")
	})
}

func TestASecretCannotBePrintedByAccident(t *testing.T) {
	s := Settings{Secrets: []Secret{secretFor("api.com")}}
	if text := fmt.Sprintf("%v %+v %#v %s", s, s, s, must(json.Marshal(s))); strings.Contains(text, realKey) {
		t.Errorf("printed %s", text)
	}
}
