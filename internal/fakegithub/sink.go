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
}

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

func (s *Sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get(signature.Header) != signature.Of(Secret, body) {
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
		s.mu.Unlock()
	}
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(cmp.Or(reply.Code, http.StatusOK))
}

// Arrivals returns every request so far, taken or not, in order.
func (s *Sink) Arrivals() []Arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.arrivals)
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
