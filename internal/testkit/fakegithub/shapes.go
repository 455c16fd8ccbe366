package fakegithub

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"text/template"
	"time"
)

// A shape is the JSON of one kind of thing. It has the members that GitHub's OpenAPI description requires,
// and those optional ones that a webhook of the same thing must have.
//
//go:embed shapes/*.tmpl
var shapeFiles embed.FS

// longAgo is when everything was made that a test has not dated.
var longAgo = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// author is the account that does whatever a test gives no other account for.
const author = "a-bot"

var shapes = template.Must(template.New("").Funcs(template.FuncMap{
	"text":       func(s string) string { return string(encode(s)) },
	"texts":      func(s []string) string { return string(encode(append([]string{}, s...))) },
	"textOrNull": textOrNull,
	"time":       timeOrNull,
	"longAgo":    func() string { return timeOrNull(longAgo) },
	"fields":     strings.Fields,
}).ParseFS(shapeFiles, "shapes/*.tmpl"))

func encode[T any](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

func textOrNull(s string) string {
	if s == "" {
		return "null"
	}
	return string(encode(s))
}

func timeOrNull(t time.Time) string {
	if t.IsZero() {
		return "null"
	}
	return `"` + t.UTC().Format(time.RFC3339) + `"`
}

// render gives a thing a shape. It panics if the two do not fit, which is a mistake in this package.
func render[T any](shape string, thing T) json.RawMessage {
	var rendered bytes.Buffer
	if err := shapes.ExecuteTemplate(&rendered, shape, thing); err != nil {
		panic(err)
	}
	return encode(json.RawMessage(rendered.Bytes()))
}

func renderAll[T any](shape string, things []T) []json.RawMessage {
	rendered := []json.RawMessage{}
	for _, thing := range things {
		rendered = append(rendered, render(shape, thing))
	}
	return rendered
}

// account is a user or an organization, as shapes need it.
type account struct {
	ID               int64
	Login, Type, API string
}

func (s *Server) account(login string) account {
	found := account{ID: int64(crc32.ChecksumIEEE([]byte(login))), Login: login, Type: "User", API: s.URL}
	if organization := s.find(login); organization != nil {
		found.ID = organization.ID
		found.Type = "Organization"
	}
	return found
}

// The methods below are exported for the shapes.

// API is the URL of a repository or an organization in the API.
func (o *Owner) API() string {
	if o.isRepository() {
		return o.server.URL + "/repos/" + o.Name
	}
	return o.server.URL + "/orgs/" + o.Name
}

// Page is the URL of its page on GitHub.
func (o *Owner) Page() string { return "https://github.com/" + o.Name }

// ShortName is a repository's name without its account.
func (o *Owner) ShortName() string { return strings.TrimPrefix(o.Name, o.account()+"/") }

// AccountJSON is the account that owns it.
func (o *Owner) AccountJSON() string { return o.UserJSON(o.account()) }

// UserJSON is a user, or the usual author for an empty login.
func (o *Owner) UserJSON(login string) string {
	login = cmp.Or(login, author)
	return o.remember("user "+login, func() json.RawMessage { return render("user", o.server.account(login)) })
}

// Members returns the members of a repository's shape, without the braces around them.
func (o *Owner) Members(shape string) string {
	whole := o.remember(fmt.Sprint(shape, " ", o.Name, o.IsPublic), func() json.RawMessage { return render(shape, o) })
	return whole[1 : len(whole)-1]
}

// remember spares the work of rendering the same thing for each row of a list.
func (o *Owner) remember(key string, build func() json.RawMessage) string {
	if o.rendered[key] == "" {
		o.rendered[key] = string(build())
	}
	return o.rendered[key]
}
