package console

import (
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/hookmend/hookmend/ledger"
)

// signInLink signs in the person who started the process. It lives in memory, so it needs no token and changes no ledger.
type signInLink struct {
	mu                   sync.Mutex
	user                 string
	keyHash, sessionHash string
}

// NewSignInLink returns the path and query of a link that signs in a user, once.
func (c *Console) NewSignInLink(user string) string {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	key, hash := ledger.NewSecret()
	c.link.user = user
	c.link.keyHash = hash
	return "/sign-in?key=" + key
}

// use trades the link's key for a session's secret, or for nothing if the key is wrong or used.
func (l *signInLink) use(key string) (session string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ledger.HashOf(key) != l.keyHash {
		return ""
	}
	l.keyHash = ""
	session, l.sessionHash = ledger.NewSecret()
	return session
}

func (l *signInLink) userOf(session string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ledger.HashOf(session) != l.sessionHash {
		return ""
	}
	return l.user
}

// end reports whether the session was the link's.
func (l *signInLink) end(session string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ledger.HashOf(session) != l.sessionHash {
		return false
	}
	l.sessionHash = ""
	return true
}

// cookieName has the port in it, because a browser shares cookies among all the ports of a host.
func cookieName(r *http.Request) string { return "hookmend_session" + (&url.URL{Host: r.Host}).Port() }

func sessionOf(r *http.Request) string {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie names no path, so the browser uses the folder of the sign-in page, with any prefix. An empty session removes the cookie.
func setCookie(v *visit, session string) {
	cookie := &http.Cookie{ //nolint:gosec // Secure is set wherever the browser uses HTTPS
		Name:     cookieName(v.Request),
		Value:    session,
		MaxAge:   int(ledger.SessionLifetime.Seconds()),
		HttpOnly: true,
		SameSite: http.SameSiteStrictMode,
		Secure:   strings.HasPrefix(v.Header.Get("Origin"), "https:"),
	}
	if session == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}

// identify notes who has signed in, if anybody has.
func (c *Console) identify(v *visit) error {
	session := sessionOf(v.Request)
	if session == "" {
		return nil
	}
	if user := c.link.userOf(session); user != "" {
		v.user, v.actor = user, user
		return nil
	}
	token, err := c.Ledger.TokenOfSession(v.Context(), session)
	v.user = token.Name
	if token.Admin {
		v.actor = token.Name
	}
	return err
}

type signInPage struct {
	Next    string
	Mistake string
}

func (signInPage) title() string { return "Sign in" }

// safeNext keeps the way back from signing in inside the console.
func safeNext(typed string) string {
	next, err := url.Parse(typed)
	if err != nil || !strings.HasPrefix(typed, "./") || strings.Contains(next.Path, "..") || strings.HasPrefix(typed, "./sign-") {
		return ""
	}
	return strings.TrimLeft(typed, `./\`)
}

func (c *Console) signInForm(v *visit) (signInPage, error) {
	query := v.URL.Query()
	form := signInPage{Next: query.Get("next")}
	if query.Has("key") {
		session := c.link.use(query.Get("key"))
		if session != "" {
			setCookie(v, session)
			return form, redirection{}
		}
		form.Mistake = "That link has been used, or is from an earlier start. Start hookmend console again for a new one."
	}
	if v.user != "" {
		return form, redirection{to: safeNext(form.Next)}
	}
	return form, nil
}

func (c *Console) signIn(v *visit) (signInPage, error) {
	form := signInPage{Next: v.PostFormValue("next")}
	token, err := c.Ledger.Token(v.Context(), ledger.HashOf(strings.TrimSpace(v.PostFormValue("token"))))
	switch {
	case err != nil:
		return form, err
	case token.Name == "":
		form.Mistake = "That token is wrong, or has been revoked."
	case token.HasExpired(ledger.Now()):
		form.Mistake = "That token has expired."
	case !token.Admin && !token.Viewer:
		form.Mistake = "That token may only read events. Signing in needs one that was made with --admin or --viewer."
	}
	if form.Mistake != "" {
		v.status = http.StatusForbidden
		return form, nil
	}
	session, err := c.Ledger.StartSession(v.Context(), token)
	if err != nil {
		return form, err
	}
	setCookie(v, session)
	return form, redirection{to: safeNext(form.Next)}
}

func (c *Console) signOut(v *visit) error {
	session := sessionOf(v.Request)
	if v.user != "" && !c.link.end(session) {
		if err := c.Ledger.EndSession(v.Context(), session); err != nil {
			return err
		}
	}
	setCookie(v, "")
	return redirection{}
}
