package ui

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSessionOpensOnlyInItsClusterAndItsTime(t *testing.T) {
	server := func(secret string) *UI {
		u, err := New(Config{Secret: []byte(secret), Now: time.Now})
		if err != nil {
			t.Fatal(err)
		}
		return u
	}
	opens := func(secret string, life time.Duration) bool {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.AddCookie(cookie(r, "planted by another page", 1))
		r.AddCookie(cookie(r, server("ours").seal(session{"token", time.Now().Add(life)}), 1))
		s, ok := server(secret).sessionOf(r)
		return ok && s.token == "token"
	}
	if ours, theirs, late := opens("ours", time.Hour), opens("theirs", time.Hour), opens("ours", -time.Second); !ours || theirs || late {
		t.Errorf("it opens at a server of ours: %v, of theirs: %v, after its end: %v", ours, theirs, late)
	}
}

func TestPagesEscapeCharactersThatHideText(t *testing.T) {
	w := httptest.NewRecorder()
	render(w, http.StatusOK, "problem", &view{Data: "admin\u202e\u200b\x1b"})
	if !strings.Contains(w.Body.String(), `admin\u202e\u200b\x1b`) {
		t.Error(w.Body)
	}
}

func TestSignInReadsLittleOfABodyWithoutASession(t *testing.T) {
	u, err := New(Config{Secret: []byte("ours"), Now: time.Now})
	if err != nil {
		t.Fatal(err)
	}
	for _, route := range []string{"GET /sign-in", "POST /sign-in", "GET /sign-in/code", "POST /sign-out", "POST /kickoff"} {
		method, path, _ := strings.Cut(route, " ")
		body := strings.NewReader("--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\n" + strings.Repeat("x", 1<<20))
		r := httptest.NewRequest(method, "http://localhost"+path, body)
		r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
		u.ServeHTTP(httptest.NewRecorder(), r)
		if read := body.Size() - int64(body.Len()); read > 2*maxSignInForm {
			t.Errorf("%s read %d bytes", route, read)
		}
	}
}

// The UI has no connection to an API here, so a route that called the API without a session would panic.
func TestEveryRouteButTheseNeedsASession(t *testing.T) {
	open := []string{"GET /static/{version}/", "GET /sign-in", "POST /sign-in", "GET /sign-in/{code}", "POST /sign-out"}
	u, err := New(Config{Secret: []byte("ours"), Now: time.Now})
	if err != nil {
		t.Fatal(err)
	}
	for pattern, handler := range u.routes() {
		method := http.MethodGet
		if strings.HasPrefix(pattern, http.MethodPost) {
			method = http.MethodPost
		}
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(method, "/", nil))
		turnedAway := strings.HasPrefix(w.Header().Get("Location"), "/sign-in?next=") || strings.Contains(w.Body.String(), "You are signed out")
		if turnedAway == slices.Contains(open, pattern) {
			t.Errorf("%s answers a stranger with %d", pattern, w.Code)
		}
	}
}
