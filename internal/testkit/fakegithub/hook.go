package fakegithub

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/signature"
)

// Secret is a new hook's secret.
const Secret = "It's a Secret to Everybody"

// firstAttemptID has 19 digits, so a client that reads ids as floats goes wrong.
const firstAttemptID = 3_800_000_000_000_000_001

// Hook is a webhook and its log. Change its fields inside Server.Set.
type Hook struct {
	ID       int64
	Owner    *Owner
	URL      string
	Secret   string
	Form     bool
	Disabled bool
	// NumericSSL makes insecure_ssl a number in the hook's configuration, where it is usually a string.
	NumericSSL bool

	events    []string
	updatedAt time.Time
	server    *Server
	log       []*attempt // oldest first
	byID      map[int64]*attempt
	requests  map[string]int
}

// Event is something that happened on GitHub. Every field has a default.
type Event struct {
	Name    string // EVENT or EVENT.ACTION
	GUID    string
	Payload string
	// Repository is the OWNER/NAME that an event of an organization's or App's hook happened in.
	Repository string
	// Response is the body that the receiver is logged as having answered each attempt with, in place of its own.
	Response string
	At       time.Time
	Late     time.Duration // before its first attempt appears in the log, on top of the lag

	place *Owner // of an event that a Repository made
}

type attempt struct {
	*Event
	id          int64
	at, visible time.Time
	redelivery  bool
	url         string
	outcome
}

// outcome is what GitHub keeps of a receiver's answer.
type outcome struct {
	code   int
	status string
	header http.Header
	body   string
}

func outcomeOf(code int) outcome { return outcome{code: code, status: statusOf(code)} }

// Emit delivers an event to the hook's URL, logs the attempt, and returns the GUID.
func (h *Hook) Emit(e Event) string {
	h.server.mu.Lock()
	defer h.server.mu.Unlock()
	event := h.complete(e)
	h.deliver(event, false)
	return event.GUID
}

// Seed logs a first attempt with this status code without sending anything, and returns the GUID.
func (h *Hook) Seed(e Event, code int) string {
	h.server.mu.Lock()
	defer h.server.mu.Unlock()
	event := h.complete(e)
	h.record(event, false, h.URL, outcomeOf(code))
	return event.GUID
}

// Redeliver is somebody pressing the button on GitHub's page.
func (h *Hook) Redeliver(guid string) {
	h.server.mu.Lock()
	defer h.server.mu.Unlock()
	h.deliver(h.log[slices.IndexFunc(h.log, func(a *attempt) bool { return a.GUID == guid })].Event, true)
}

// Requests is how often the API has redelivered a delivery.
func (h *Hook) Requests(guid string) int {
	h.server.mu.Lock()
	defer h.server.mu.Unlock()
	return h.requests[guid]
}

func (h *Hook) complete(e Event) *Event {
	h.server.attempts++
	sum := sha256.Sum256(strconv.AppendInt(nil, h.server.attempts, 10))
	e.GUID = cmp.Or(e.GUID, fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]))
	e.Name, e.At = cmp.Or(e.Name, "push"), cmp.Or(e.At, h.server.timeOfChange())
	if e.Repository != "" {
		repository := h.server.findOrAdd(e.Repository)
		h.server.findOrAdd(repository.account())
	}
	return &e
}

// placeOf returns the event's repository, or else the hook's owner.
func (h *Hook) placeOf(e *Event) *Owner {
	if e.Repository == "" {
		return cmp.Or(e.place, h.Owner)
	}
	return cmp.Or(h.server.find(e.Repository), h.Owner)
}

func (h *Hook) payload(e *Event) string {
	place := h.placeOf(e)
	_, action, _ := strings.Cut(e.Name, ".")
	quoted, _ := json.Marshal(action)
	return cmp.Or(e.Payload, fmt.Sprintf(`{"action":%s,"repository":{"id":%d,"full_name":%q},"sender":{"login":"a-bot"}}`, quoted, place.ID, place.Name))
}

func (h *Hook) request(e *Event) (header http.Header, body []byte) {
	event, _, _ := strings.Cut(e.Name, ".")
	target, targetID := "organization", h.Owner.ID
	if h.Owner.isRepository() {
		target = "repository"
	} else if h.Owner.Name == "" {
		target, targetID = "integration", AppID
	}
	header, body = http.Header{}, []byte(h.payload(e))
	header.Set("Content-Type", "application/json")
	if h.Form {
		header.Set("Content-Type", formContentType)
		body = encodeForm(string(body))
	}
	header.Set("User-Agent", "GitHub-Hookshot/fake")
	header.Set("X-GitHub-Delivery", e.GUID)
	header.Set("X-GitHub-Event", event)
	header.Set("X-GitHub-Hook-ID", strconv.FormatInt(h.ID, 10))
	header.Set("X-GitHub-Hook-Installation-Target-ID", strconv.FormatInt(targetID, 10))
	header.Set("X-GitHub-Hook-Installation-Target-Type", target)
	if h.Secret != "" {
		signature.Sign(header, h.Secret, body)
	}
	return header, body
}

// deliver unlocks the server while the receiver answers.
func (h *Hook) deliver(e *Event, redelivery bool) {
	header, body := h.request(e)
	destination := h.URL
	h.server.mu.Unlock()
	got := h.server.post(destination, header, body)
	h.server.mu.Lock()
	h.record(e, redelivery, destination, got)
}

func (s *Server) post(destination string, header http.Header, body []byte) outcome {
	req, err := http.NewRequest(http.MethodPost, destination, bytes.NewReader(body))
	if err != nil || !net.ParseIP(req.URL.Hostname()).IsLoopback() {
		return outcomeOf(http.StatusBadGateway) // nothing ever leaves this machine
	}
	req.Header = header
	resp, err := s.sender.Do(req)
	failed, isNetwork := errors.AsType[*net.OpError](err)
	switch timeout, _ := errors.AsType[*url.Error](err); {
	case err == nil:
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body) // what came before an error is kept
		got := outcome{code: resp.StatusCode, status: statusOf(resp.StatusCode), header: resp.Header, body: string(answer)}
		if resp.StatusCode/100 != 2 && resp.Header.Get(ownAnswerHeader) != "" {
			got.status = invalidResponse(resp.StatusCode)
		}
		return got
	case timeout.Timeout():
		return outcomeOf(http.StatusGatewayTimeout)
	case isNetwork && failed.Op == "dial":
		return outcomeOf(http.StatusBadGateway)
	}
	return outcome{code: http.StatusInternalServerError, status: "POST " + destination + " giving up after 1 attempt(s): EOF"}
}

// statusOf gives 502 and 504 the words of GitHub's own failures, so that a receiver can stage those.
func statusOf(code int) string {
	switch {
	case code/100 == 2:
		return "OK"
	case code == http.StatusBadGateway:
		return "failed to connect to host"
	case code == http.StatusGatewayTimeout:
		return "timed out"
	}
	return invalidResponse(code)
}

func invalidResponse(code int) string { return "Invalid HTTP Response: " + strconv.Itoa(code) }

func (h *Hook) record(e *Event, redelivery bool, destination string, got outcome) {
	s := h.server
	s.attempts++
	a := &attempt{Event: e, id: firstAttemptID + s.attempts, at: e.At, redelivery: redelivery, url: destination, outcome: got}
	if a.visible = e.At.Add(s.settings.Lag + e.Late); redelivery {
		a.at, a.visible = s.now(), s.now().Add(s.settings.Lag)
	}
	if a.at = a.at.Truncate(time.Millisecond); s.settings.WholeSeconds {
		a.at = a.at.Truncate(time.Second)
	}
	h.log = slices.Insert(h.log, h.position(a), a)
	h.byID[a.id] = a
}

func (h *Hook) position(a *attempt) int {
	i, _ := slices.BinarySearchFunc(h.log, a, func(a, b *attempt) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.id, b.id)) })
	return i
}
