package netguard

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestMethodAndPathRulesHoldAtEveryEntrance(t *testing.T) {
	w := newTestNet(t)
	w.site("api.com", echoRequest)
	plain2 := w.client(false)
	plain2.Transport.(*http.Transport).Protocols = new(http.Protocols)
	plain2.Transport.(*http.Transport).Protocols.SetUnencryptedHTTP2(true)
	w.setRules("deny api.com /repos/secret/**", "allow api.com GET /repos/**")
	for _, entrance := range []struct {
		scheme string
		client *http.Client
	}{{"http", w.client(false)}, {"https", w.client(false)}, {"https", w.client(true)}, {"http", plain2}} {
		call := func(method, path string, headers ...string) string {
			return fetch(entrance.client, request(method+" "+entrance.scheme+"://api.com"+path, "", headers...))
		}
		w.expect(call("GET", "/repos/a?b=c"), "200 GET api.com/repos/a?b=c")
		w.expect(call("DELETE", "/repos/a"), "403", "only some methods or paths", "ask the operator")
		w.expect(call("GET", "/repos/secret/a"), "403", "deny api.com /repos/secret/**")
		w.expect(call("GET", "/repos/a", "X-HTTP-Method-Override: DELETE"), "403")
		w.expect(call("GET", "/repos/a?_method=delete"), "403")
		w.expect(call("get", "/repos/a"), "400", "capitals")
	}
	if n := len(w.findRecords("http", "method=DELETE", "action=deny", "path=/repos/a")); n != 4 {
		t.Errorf("%d of 4 refusals are recorded", n)
	}
}

func TestEachRequestMustBeForItsConnectionsHost(t *testing.T) {
	bothVersions(t, func(w *testNet, c *http.Client) {
		w.site("front.com", echoRequest)
		w.setRules("allow front.com GET", "allow other.com")
		for _, step := range [][2]string{{"front.com", "200"}, {"other.com", "403"}, {"front.com:8443", "403"}, {"FRONT.com.:443", "200 GET front.com/"}} {
			w.expect(fetch(c, request("GET https://front.com/", "", "Host: "+step[0])), step[1])
		}
		if refused, connections := len(w.findRecords("http", "rule=host-mismatch")), len(w.findRecords("net")); refused != 2 || connections != 1 {
			w.Errorf("%d refusals on %d connections", refused, connections)
		}
	})
}

func TestWhatIsForwardedIsWhatWasJudged(t *testing.T) {
	w := newTestNet(t)
	w.site("api.com", func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(out, "%s %q %s", r.RequestURI, body, r.Header.Get("X-Original-Url"))
	})
	w.setRules("allow api.com /open/**")
	const host = " HTTP/1.1\r\nHost: api.com\r\n"
	for text, want := range map[string]string{
		"GET /shut/../open/./%61" + host + "\r\n":                                          `200 /open/a "" `,
		"GET /open/@scope%2fname" + host + "\r\n":                                          `200 /open/@scope%2Fname "" `,
		"GET /open/a" + host + "X-Original-URL: /shut\r\n\r\n":                             `200 /open/a "" `,
		"GET /open/%2e%2e/shut" + host + "\r\n":                                            "403",
		"GET /open/..%2fshut" + host + "\r\n":                                              "403",
		"GET /open/..\\shut" + host + "\r\n":                                               "403",
		"GET /open/%00" + host + "\r\n":                                                    "400",
		"GET https://other.com/open/a" + host + "\r\n":                                     "403",
		"CONNECT api.com:443" + host + "\r\n":                                              "400",
		"GET /open/a" + host + "Host: other.com\r\n\r\n":                                   "400",
		"POST /open/a" + host + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab":         "400",
		"POST /open/a" + host + "Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n":    "501",
		"POST /open/a" + host + "Transfer-Encoding : chunked\r\nContent-Length: 0\r\n\r\n": "400",
		// A request with both a length and chunked encoding is forwarded with only one of the two.
		"POST /open/a" + host + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n": `200 /open/a "ab" `,
	} {
		got := exchangeRaw(tls.Client(w.connect("api.com:443"), w.guestTLS("api.com")), text)
		if got != want && (len(want) > 3 || !strings.HasPrefix(got, want)) {
			t.Errorf("%q got %q, want %q", text, got, want)
		}
	}
}

func TestAPipelinedRequestIsJudgedToo(t *testing.T) {
	w := newTestNet(t)
	w.site("api.com", echoRequest)
	w.setRules("allow api.com GET")
	conn := w.connect("api.com:80")
	_, _ = io.WriteString(conn, get("api.com")+strings.Replace(get("api.com"), "GET", "DELETE", 1))
	replies := bufio.NewReader(conn)
	for _, want := range []string{"200", "403"} {
		reply, err := http.ReadResponse(replies, nil)
		if err != nil {
			t.Fatal(err)
		}
		w.expect(summary(openReply{reply}), want)
		reply.Body.Close()
	}
}

func TestARefusalComesInAFormThatItsClientShows(t *testing.T) {
	w := newTestNet(t)
	w.site("api.com", echoRequest)
	w.settings.HowToAsk = "Mail the security officer."
	w.setRules("ask api.com PUT", "allow api.com GET")
	c := w.client(true)
	w.expect(fetch(c, request("POST https://api.com/", "{}", "Content-Type: application/json")), `403 {"error":{"message":"Holdco refused`, "Mail the security officer.")
	w.expect(fetch(c, request("PUT https://api.com/", "")), "403", "has been asked for")
	reply := w.send(c, request("POST https://api.com/", "", "Content-Type: application/grpc"))
	w.expect(reply.Header.Get("Grpc-Status")+" "+reply.Header.Get("Grpc-Message"), "7 Holdco%20refused")
	w.expect(fmt.Sprint(readLocked(w, &w.asks)), "[api.com:443]")
	w.expectNoDials()
}
