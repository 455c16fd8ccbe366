package openapi

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"
)

// route is one path of the description, such as /repos/{owner}/{repo}/issues.
type route struct {
	template string
	segments []string
	methods  string // JSON with an operation for each method
}

func newRoute(template, methods string) route {
	return route{template: template, segments: strings.Split(template, "/"), methods: methods}
}

// match reports whether a path fits the route, and returns the values of its parameters.
func (r route) match(segments []string) (map[string]string, bool) {
	if len(segments) != len(r.segments) {
		return nil, false
	}
	for i, segment := range r.segments {
		// One route has two parameters in a segment. It is an old spelling of /compare/{basehead}, and never matches.
		isParameter := strings.Count(segment, "{") == 1
		if segment != segments[i] && (!isParameter || segments[i] == "") {
			return nil, false
		}
	}
	values := map[string]string{}
	for i, segment := range r.segments {
		if strings.HasPrefix(segment, "{") {
			values[strings.Trim(segment, "{}")], _ = url.PathUnescape(segments[i]) // net/url escaped it
		}
	}
	return values, true
}

// call is a request whose operation has been found.
type call struct {
	name       string // such as "GET /repos/{owner}/{repo}"
	operation  *openapi3.Operation
	pathValues map[string]string
}

// GitHub's Link headers and redirects name a repository or an organization by its id, a form that the description omits.
var (
	repositoryByID   = regexp.MustCompile(`^/repositories/\d+`)
	organizationByID = regexp.MustCompile(`^/organizations/\d+`)
)

// find returns the operation that a request calls. Of two routes that fit, the one with fewer parameters wins.
func (d *Description) find(request *http.Request) (call, error) {
	path := strings.TrimPrefix(request.URL.EscapedPath(), "/api/v3")
	path = repositoryByID.ReplaceAllString(path, "/repos/owner/repo")
	path = organizationByID.ReplaceAllString(path, "/orgs/org")
	// The description marks this route's ref as x-multi-segment.
	if before, ref, isRef := strings.Cut(path, "/git/ref/"); isRef {
		path = before + "/git/ref/" + strings.ReplaceAll(ref, "/", "%2F")
	}
	segments := strings.Split(path, "/")

	var best route
	var bestValues map[string]string
	for _, candidate := range d.routes {
		values, fits := candidate.match(segments)
		if fits && (bestValues == nil || len(values) < len(bestValues)) {
			best, bestValues = candidate, values
		}
	}
	if bestValues == nil {
		return call{}, fmt.Errorf("GitHub describes no route %s", path)
	}
	source := gjson.Get(best.methods, strings.ToLower(request.Method))
	if !source.Exists() {
		return call{}, fmt.Errorf("GitHub describes no method %s for %s", request.Method, best.template)
	}
	operation, err := d.operation(source.Raw)
	return call{name: request.Method + " " + best.template, operation: operation, pathValues: bestValues}, err
}
