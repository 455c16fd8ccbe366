package console

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/hookmend/hookmend/internal/report"
)

const (
	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
	longestForm = 16 << 10
)

// ServeHTTP applies what holds for every page.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	r.Body = http.MaxBytesReader(w, r.Body, longestForm)

	prefix := c.prefix()
	switch {
	case !c.isOwnHost(r.Host):
		c.answerOtherHost(w, r)
	case prefix != "" && r.URL.Path == prefix:
		header.Set("Location", prefix+"/")
		w.WriteHeader(http.StatusSeeOther)
	case prefix != "" && strings.HasPrefix(r.URL.Path, prefix+"/"): // a proxy may or may not have removed it
		http.StripPrefix(prefix, c.routes).ServeHTTP(w, r)
	default:
		c.routes.ServeHTTP(w, r)
	}
}

func (c *Console) prefix() string {
	if c.URL == nil {
		return ""
	}
	return strings.TrimRight(c.URL.Path, "/")
}

// isOwnHost is the guard against DNS rebinding, in which a stranger's page points its own host name at this listener.
func (c *Console) isOwnHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress == nil || strings.EqualFold(host, "localhost") || c.URL != nil && strings.EqualFold(host, c.URL.Hostname())
}

// answerOtherHost keeps a probe of the status page working, and tells it no more than /metrics does.
func (c *Console) answerOtherHost(w http.ResponseWriter, r *http.Request) {
	const advice = "The console does not know this host name. Give hookmend its URL with --console-url, or open it by IP address or as localhost."
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if !isRead || r.URL.Path != "/" && r.URL.Path != "/status" {
		http.Error(w, advice, http.StatusMisdirectedRequest)
		return
	}
	current, err := c.snapshots.get(r.Context())
	if err != nil {
		http.Error(w, "hookmend status: the ledger cannot be read\n"+advice, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "hookmend status: %s\n%s\n", report.VerdictOf(c.problems(current), current.Time).Title, advice)
}

func (c *Console) refuseOtherSites(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	if c.URL != nil {
		// A proxy may have replaced the Host header.
		_ = protection.AddTrustedOrigin(c.URL.Scheme + "://" + strings.ToLower(c.URL.Host)) // it refuses only what is not an origin
	}
	return protection.Handler(next)
}
