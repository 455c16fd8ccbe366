package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/view"
)

// refreshHeader marks a request of the page's own script.
const refreshHeader = "Hookmend-Refresh"

// visit is one request, with who made it and the state of the ledger.
type visit struct {
	*http.Request
	w        http.ResponseWriter
	actor    string    // empty unless signed in
	snapshot *snapshot // nil only if the ledger cannot be read
	status   int
}

func (v *visit) isSignedIn() bool { return v.actor != "" }

// root is the relative URL of the overview.
func (v *visit) root() string {
	return "./" + strings.Repeat("../", strings.Count(v.URL.EscapedPath(), "/")-1)
}

// here is the page's own URL, relative to root.
func (v *visit) here() string { return "./" + strings.TrimLeft(v.URL.RequestURI(), "/") }

// visibleError removes from a stored error what only a person who has signed in may read.
func (v *visit) visibleError(stored string) string {
	if v.isSignedIn() {
		return stored
	}
	return httpsend.WithoutAnswer(stored)
}

// requireSignIn returns nil only for a person who has signed in.
func (v *visit) requireSignIn() error {
	switch {
	case v.isSignedIn():
		return nil
	case v.Method == http.MethodPost:
		return refusal{status: http.StatusForbidden, message: "You are not signed in, so nothing was done."}
	}
	return redirection{to: signInURL(v.here())}
}

func signInURL(next string) string { return "sign-in?next=" + url.QueryEscape(next) }

// redirection ends a handler by sending the browser to a URL that is relative to root.
type redirection struct{ to string }

func (r redirection) Error() string { return "see " + r.to }

// refusal ends a handler with a page that has only a message.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func notFound(message string) error { return refusal{status: http.StatusNotFound, message: message} }

// handle gives a handler its visit, and turns its error into an answer.
func (c *Console) handle(handler func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), longestRead)
		defer cancel()
		v := &visit{Request: r.WithContext(ctx), w: w, status: http.StatusOK}
		if err := c.serve(v, handler); err != nil {
			c.answerError(v, err)
		}
	})
}

func (c *Console) serve(v *visit, handler func(*visit) error) (err error) {
	v.snapshot, err = c.snapshots.get(v.Context())
	if err != nil {
		return err
	}
	v.actor, err = c.identify(v.Request)
	if err != nil {
		return err
	}
	return handler(v)
}

type messagePage struct{ Heading, Message string }

func (p messagePage) title() string { return p.Heading }

func (c *Console) answerError(v *visit, err error) {
	if moved, isRedirection := errors.AsType[redirection](err); isRedirection {
		// http.Redirect would make the URL absolute, and lose a proxy's prefix.
		v.w.Header().Set("Location", v.root()+moved.to)
		v.w.WriteHeader(http.StatusSeeOther)
		return
	}
	if unknown, isUnknown := errors.AsType[view.UnknownIDError](err); isUnknown {
		err = notFound("This ledger has no " + unknown.ID() + ".")
	}
	heading := "The ledger cannot be read"
	v.status = http.StatusServiceUnavailable
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case isRefusal:
		heading = http.StatusText(refused.status)
		v.status = refused.status
	case usage.Is(err):
		heading = "That cannot be done"
		v.status = http.StatusBadRequest
	case v.Method == http.MethodPost:
		heading = "The ledger cannot be written"
	default:
		v.snapshot = nil // so that the top of the page does not say that all is well
	}
	if err := render(c, v, "message", messagePage{Heading: heading, Message: sentence(text.Redact(err.Error()))}); err != nil {
		http.Error(v.w, heading, v.status)
	}
}
