package fakegithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// cursorPrefix needs escaping in a URL, as real cursors may.
const cursorPrefix = "v1/+="

type attemptJSON struct {
	ID             int64     `json:"id"`
	GUID           string    `json:"guid"`
	DeliveredAt    time.Time `json:"delivered_at"`
	Redelivery     bool      `json:"redelivery"`
	Duration       float64   `json:"duration"`
	Status         string    `json:"status"`
	StatusCode     int       `json:"status_code"`
	Event          string    `json:"event"`
	Action         *string   `json:"action"`
	InstallationID *int64    `json:"installation_id"`
	RepositoryID   *int64    `json:"repository_id"`
	URL            string    `json:"url"`
	ThrottledAt    *string   `json:"throttled_at"`
}

func (h *Hook) describe(a *attempt) attemptJSON {
	event, action, hasAction := strings.Cut(a.Name, ".")
	row := attemptJSON{
		ID: a.id, GUID: a.GUID, DeliveredAt: a.at.UTC(), Redelivery: a.redelivery, Duration: 0.02, Status: a.status, StatusCode: a.code, Event: event,
	}
	if hasAction {
		row.Action = &action
	}
	place := h.placeOf(a.Event)
	if place.isRepository() {
		row.RepositoryID = &place.ID
	}
	if place.isRepository() && h.Owner.Name == "" {
		row.InstallationID = &h.server.find(place.account()).ID
	}
	return row
}

func (s *Server) edge() time.Time { return s.now().Add(-cmp.Or(s.settings.Window, 72*time.Hour)) }

func (s *Server) dropped(a *attempt) bool { return !s.settings.ListsExpired && a.at.Before(s.edge()) }

func (c call) listAttempts() {
	hook := c.hook()
	if hook == nil {
		return
	}
	c.server.calls.Logs++
	i, valid := c.start(hook)
	if !valid {
		refuseAsInvalid(c, "Validation Failed")
		return
	}
	link := func(a *attempt, rel string) string {
		path := c.URL.Path
		if hook.Owner.isRepository() {
			path = fmt.Sprintf("/repositories/%d/hooks/%d/deliveries", hook.Owner.ID, hook.ID)
		}
		return fmt.Sprintf(`<%s%s?per_page=%d&cursor=%s%d>; rel="%s"`, c.server.URL, path, c.perPage(), url.QueryEscape(cursorPrefix), a.id, rel)
	}
	rows, links, now := []attemptJSON{}, []string{}, c.server.now()
	for ; i >= 0 && len(links) == 0 && !c.server.dropped(hook.log[i]); i-- {
		switch a := hook.log[i]; {
		case a.visible.After(now):
		case len(rows) == c.perPage():
			links = append(links, link(a, "next"))
		default:
			rows = append(rows, hook.describe(a))
		}
	}
	if c.FormValue("cursor") != "" {
		links = append(links, link(hook.log[len(hook.log)-1], "prev"))
	}
	if len(links) > 0 {
		c.ResponseWriter.Header().Set("Link", strings.Join(links, ", "))
	}
	writeList(c, rows)
}

// start is the index of a page's first row. An unknown parameter or cursor is not valid.
func (c call) start(hook *Hook) (index int, valid bool) {
	for name := range c.URL.Query() {
		if name != "per_page" && name != "cursor" {
			return 0, false
		}
	}
	if c.FormValue("cursor") == "" {
		return len(hook.log) - 1, true
	}
	id, _ := strconv.ParseInt(strings.TrimPrefix(c.FormValue("cursor"), cursorPrefix), 10, 64)
	if a := hook.byID[id]; a != nil {
		return hook.position(a), true
	}
	return 0, false
}

func (c call) attempt() (*Hook, *attempt) {
	hook := c.hook()
	if hook == nil {
		return nil, nil
	}
	id, _ := strconv.ParseInt(c.PathValue("attempt"), 10, 64)
	if a := hook.byID[id]; a != nil && !c.server.dropped(a) {
		return hook, a
	}
	c.notFound()
	return nil, nil
}

func (c call) getAttempt() {
	type requestJSON struct {
		Headers map[string]string `json:"headers"`
		Payload json.RawMessage   `json:"payload"`
	}
	type responseJSON struct {
		Headers map[string]string `json:"headers"`
		Payload string            `json:"payload"`
	}
	c.server.calls.Details++
	hook, a := c.attempt()
	if a == nil {
		return
	}
	header, _ := hook.request(a.Event)
	request := requestJSON{map[string]string{}, json.RawMessage(hook.payload(a.Event))}
	for name := range header {
		request.Headers[strings.Replace(name, "Github", "GitHub", 1)] = header.Get(name)
	}
	row := hook.describe(a)
	row.URL = a.url
	response := responseJSON{Headers: map[string]string{}, Payload: cmp.Or(a.Response, a.body)}
	for name := range a.header {
		response.Headers[name] = a.header.Get(name)
	}
	write(c.ResponseWriter, http.StatusOK, struct {
		attemptJSON
		Request  requestJSON  `json:"request"`
		Response responseJSON `json:"response"`
	}{attemptJSON: row, Request: request, Response: response})
}

func (c call) redeliver() {
	c.server.calls.Redeliveries++
	switch hook, a := c.attempt(); {
	case a == nil:
	case c.credential.readOnly:
		Refuse(c.ResponseWriter, http.StatusForbidden, "Resource not accessible by personal access token")
	case a.At.Before(c.server.edge()):
		refuseAsInvalid(c, "Validation Failed")
	default:
		hook.requests[a.GUID]++
		hook.deliver(a.Event, true)
		write(c.ResponseWriter, http.StatusAccepted, struct{}{})
	}
}
