package inbox

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Path is where GitHub delivers, unless the operator chooses another.
const Path = "/webhooks/github"

const maxPathLength = 1000

// ParsePath reads the path of a hook's URL. It returns it decoded, and without a trailing slash.
// Its errors do not quote the path, which some people keep secret.
func ParsePath(typed string) (string, error) {
	typed = strings.TrimSpace(typed)
	switch {
	case !strings.HasPrefix(typed, "/"):
		return "", errors.New("write only the path, starting with a slash, such as /hookmend" + Path)
	case len(typed) > maxPathLength:
		return "", errors.New("the path is longer than 1,000 bytes")
	case strings.ContainsAny(typed, "?#"):
		return "", errors.New("leave out the ? or # and what follows it; a delivery may have any query")
	case strings.ContainsAny(typed, "{}*"):
		return "", errors.New("the path is matched as plain text, so it cannot have the wildcards { } or *")
	case strings.ContainsFunc(typed, unicode.IsSpace):
		return "", errors.New("the path has a space in it; write it as the hook's URL does, with %20")
	}
	decoded, err := url.PathUnescape(typed)
	if err != nil || !utf8.ValidString(decoded) || strings.ContainsFunc(decoded, unicode.IsControl) {
		return "", errors.New("the path has a malformed % escape or a control character in it")
	}
	clean := path.Clean(decoded)
	if decoded != clean && decoded != clean+"/" {
		return "", errors.New("the path has //, /./ or /../ in it, which proxies rewrite")
	}
	return clean, nil
}

// Mount sends each POST to a path from ParsePath to deliveries, and leaves other requests to others.
// It accepts a trailing slash without a redirect, which GitHub would not follow.
// The path is compared as text and never becomes a pattern, so it cannot clash with a route of others.
func Mount(webhookPath string, deliveries http.Handler, others *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != webhookPath && req.URL.Path != webhookPath+"/" {
			others.ServeHTTP(w, req)
			return
		}
		if req.Method == http.MethodPost {
			deliveries.ServeHTTP(w, req)
			return
		}
		if _, pattern := others.Handler(req); pattern != "" {
			others.ServeHTTP(w, req)
			return
		}
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "GitHub delivers here with POST", http.StatusMethodNotAllowed)
	})
}
