package ui

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"holdco/internal/token"
)

const (
	// SessionLife is how long a sign-in lasts, unless its token expires sooner.
	SessionLife    = 7 * 24 * time.Hour
	invitationLife = 12 * time.Hour
	maxSignInForm  = 16 << 10
)

// localPath matches the paths to which a sign-in may redirect. It excludes //host and /\host, which browsers take for other
// sites.
var localPath = regexp.MustCompile(`^/[a-z][\w./?&=%+~:,'()-]*$`)

// A session is an API token and an expiry, encrypted in a cookie. Servers store nothing, so a session survives their restarts,
// and the cookie itself is useless as an API token.
type session struct {
	token string
	ends  time.Time
}

// cookie returns the session cookie. Its name includes the port, because browsers share cookies between ports, and `holdco demo`
// and `holdco dev` on one machine would overwrite each other's.
func cookie(r *http.Request, value string, life int) *http.Cookie {
	c := &http.Cookie{Name: "holdco-session", Value: value, Path: "/", MaxAge: life, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"}
	if at := strings.LastIndexAny(r.Host, ":]"); at >= 0 && r.Host[at] == ':' {
		c.Name += "-" + r.Host[at+1:]
	}
	if c.Secure {
		c.Name = "__Host-" + c.Name
	}
	return c
}

func (u *UI) seal(s session) string {
	plain := append(binary.BigEndian.AppendUint64(nil, uint64(s.ends.Unix())), s.token...)
	return base64.RawURLEncoding.EncodeToString(u.sealer.Seal(nil, nil, plain, nil))
}

func (u *UI) sessionOf(r *http.Request) (session, bool) {
	for _, c := range r.CookiesNamed(cookie(r, "", 0).Name) {
		sealed, _ := base64.RawURLEncoding.DecodeString(c.Value) // A value that is not base64 fails to decrypt below.
		if plain, err := u.sealer.Open(nil, nil, sealed, nil); err == nil {
			s := session{string(plain[8:]), time.Unix(int64(binary.BigEndian.Uint64(plain)), 0)}
			return s, u.now().Before(s.ends)
		}
	}
	return session{}, false
}

func withToken(ctx context.Context, text string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+text)
}

func askForToken(w http.ResponseWriter, r *http.Request, code int, problem string) {
	render(w, code, "sign-in", &view{Title: "Sign in", Data: map[string]string{"Problem": problem, "Next": r.FormValue("next")}})
}

func (u *UI) signIn(w http.ResponseWriter, r *http.Request) {
	t, err := token.Parse(r.PostFormValue("token"))
	if err == nil {
		_, err = u.GetCaller(withToken(r.Context(), t.Encode()), nil)
	}
	if err != nil {
		askForToken(w, r, http.StatusUnauthorized, status.Convert(err).Message())
		return
	}
	u.startSession(w, r, t.Encode())
}

// startSession sets the session cookie, and redirects to the page that the visitor first asked for.
func (u *UI) startSession(w http.ResponseWriter, r *http.Request, token string) {
	http.SetCookie(w, cookie(r, u.seal(session{token, u.now().Add(SessionLife)}), int(SessionLife.Seconds())))
	next := r.FormValue("next")
	if !localPath.MatchString(next) {
		next = "/"
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func signOut(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, cookie(r, "", -1))
	http.Redirect(w, r, "/sign-in", http.StatusSeeOther)
}

// invitation is a sign-in link that has not been used yet.
type invitation struct {
	makeToken func(context.Context) (string, error)
	ends      time.Time
}

// Invite returns the path of a link that signs in once. makeToken is called only when the link is followed.
func (u *UI) Invite(makeToken func(context.Context) (string, error)) string {
	code := strings.ToLower(rand.Text())
	u.invitations.Store(code, invitation{makeToken, time.Now().Add(invitationLife)})
	return "/sign-in/" + code
}

func (u *UI) acceptInvitation(w http.ResponseWriter, r *http.Request) {
	found, _ := u.invitations.LoadAndDelete(r.PathValue("code"))
	invited, _ := found.(invitation)
	if !time.Now().Before(invited.ends) {
		if _, ok := u.sessionOf(r); ok {
			http.Redirect(w, r, "/", http.StatusSeeOther)
			return
		}
		askForToken(w, r, http.StatusUnauthorized, "That link has been used, or has expired. Sign in with a token.")
		return
	}
	token, err := invited.makeToken(r.Context())
	if err != nil {
		u.invitations.Store(r.PathValue("code"), invited)
		askForToken(w, r, http.StatusServiceUnavailable, status.Convert(err).Message())
		return
	}
	u.startSession(w, r, token)
}
