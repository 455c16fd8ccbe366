package fakegithub

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/signature"
)

// Sink stands for the user's application: a receiver on loopback that checks signatures and keeps what it takes.
type Sink struct {
	URL string

	http     *httptest.Server
	mu       sync.Mutex
	answer   func(Arrival) Reply
	arrivals []Arrival
	held     map[string]int
	stored   []string
	jenkins  bool
}

// Arrival is one request to a Sink.
type Arrival struct {
	GUID   string
	Header http.Header
	Body   []byte
}

// Reply is what a Sink does with a request.
type Reply struct {
	Code   int
	Stored bool
	Header http.Header
	Body   string
	// Own makes a 502 or 504 the receiver's own answer, logged as "Invalid HTTP Response: 502".
	// Without it they stand for GitHub's "failed to connect to host" and "timed out".
	Own bool
}

// ownAnswerHeader carries Reply.Own from a Sink to the fake GitHub.
const ownAnswerHeader = "X-Fake-Own-Answer"

// The usual replies.
var (
	Take    = Reply{Code: http.StatusOK, Stored: true}
	Down    = Reply{Code: http.StatusBadGateway}
	Reject  = Reply{Code: http.StatusInternalServerError}
	Swallow = Reply{Code: http.StatusOK}                           // a proxy with nobody behind it
	Slow    = Reply{Code: http.StatusGatewayTimeout, Stored: true} // processed, though GitHub gave up
)

// StartSink starts a Sink that takes everything signed with Secret.
func StartSink() *Sink {
	s := &Sink{held: map[string]int{}}
	s.Always(Take)
	s.http = httptest.NewServer(s)
	s.URL = s.http.URL
	return s
}

// Close stops the Sink.
func (s *Sink) Close() { s.http.Close() }

// Answer sets how the Sink replies.
func (s *Sink) Answer(answer func(Arrival) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = answer
}

// Always makes the Sink give one reply to everything.
func (s *Sink) Always(reply Reply) { s.Answer(func(Arrival) Reply { return reply }) }

// CheckAsJenkins makes the Sink decode a form and encode it again, as Java does, before it checks the signature.
func (s *Sink) CheckAsJenkins() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jenkins = true
}

func (s *Sink) isSigned(header http.Header, body []byte) bool {
	s.mu.Lock()
	jenkins := s.jenkins
	s.mu.Unlock()
	if jenkins && header.Get("Content-Type") == formContentType {
		reencoded, err := reencodeForm(body)
		if err != nil {
			return false
		}
		body = reencoded
	}
	return header.Get(signature.Header) == signature.Of(Secret, body)
}

func (s *Sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || !s.isSigned(r.Header, body) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	arrival := Arrival{r.Header.Get("X-GitHub-Delivery"), r.Header, body}
	s.mu.Lock()
	s.arrivals = append(s.arrivals, arrival)
	answer := s.answer
	s.mu.Unlock()
	reply := answer(arrival)
	if reply.Stored {
		s.mu.Lock()
		s.held[arrival.GUID]++
		if s.held[arrival.GUID] == 1 {
			s.stored = append(s.stored, arrival.GUID)
		}
		s.mu.Unlock()
	}
	maps.Copy(w.Header(), reply.Header)
	if reply.Own {
		w.Header().Set(ownAnswerHeader, "true")
	}
	w.WriteHeader(cmp.Or(reply.Code, http.StatusOK))
	_, _ = io.WriteString(w, reply.Body)
}

// Arrivals returns every request so far, taken or not, in order.
func (s *Sink) Arrivals() []Arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.arrivals)
}

// Stored returns the GUIDs of the deliveries that the Sink has stored, in the order in which it came to hold them.
func (s *Sink) Stored() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.stored)
}

// LastCommit is where the last push to a branch that the Sink was sent has left it, as a deployer would be.
func (s *Sink) LastCommit(branch string) string {
	for _, arrival := range slices.Backward(s.Arrivals()) {
		if s.Took(arrival.GUID) > 0 && gjson.GetBytes(arrival.Body, "ref").Str == "refs/heads/"+branch {
			return gjson.GetBytes(arrival.Body, "after").Str
		}
	}
	return ""
}

// Took is how often the Sink has stored a delivery.
func (s *Sink) Took(guid string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[guid]
}

// Count is how many different deliveries the Sink holds.
func (s *Sink) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held)
}

// Lose forgets deliveries, as a database restored from a backup does.
func (s *Sink) Lose(guids ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, guid := range guids {
		delete(s.held, guid)
	}
}

// Held makes the Sink a source of receipts.
func (s *Sink) Held(_ context.Context, guids []string) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(guids), func(guid string) bool { return s.Took(guid) == 0 }), nil
}

func (*Sink) String() string { return "the sink" }
