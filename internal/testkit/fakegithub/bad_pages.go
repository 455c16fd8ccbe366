package fakegithub

import (
	"io"
	"net/http"
	"strings"
)

// BadBodies is what GitHub, or a proxy before it, might answer with a 200 in place of a page.
var BadBodies = []string{
	``,
	`null`,
	`{}`,
	`[null]`,
	`[{}]`,
	`[{"id":1,"guid":"cut-of`,
	`[]<!-- cached -->`,
	`<html><body>Please sign in</body></html>`,
	`{"message":"Server Error"}`,
}

// BadPages spoils some answers: after Skip good ones, the next Count are a 200 with Body.
type BadPages struct {
	Path        string // how the path of a GET ends; empty for a hook's log
	Skip, Count int
	Body        string // one of BadBodies
}

// ServeBadPages replaces any bad pages that are still to come. The zero BadPages ends them.
func (s *Server) ServeBadPages(pages BadPages) {
	if pages.Path == "" {
		pages.Path = "/deliveries"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.badPages = pages
}

// spoil answers with a bad page if one is due, and reports whether it did.
func (s *Server) spoil(w http.ResponseWriter, r *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	bad := &s.badPages
	if bad.Count == 0 || r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, bad.Path) {
		return false
	}
	if bad.Skip > 0 {
		bad.Skip--
		return false
	}
	bad.Count--
	_, _ = io.WriteString(w, bad.Body) // the client may have gone
	return true
}
