// Package answer says what a receiver's or a destination's answer to a webhook means.
// The reconciler, the outbox and replay all ask Classify, so they treat the same answer in the same way.
package answer

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
)

// Answer is what came back from one sending of a webhook. The zero Answer is a failure to connect.
type Answer struct {
	Code     int  // the status code that the other side itself sent, or zero if it sent none
	TimedOut bool // no answer came in time
	HungUp   bool // the other side accepted the connection and closed it without an answer, as a handler that crashes does
}

// FromLog reads a row of GitHub's log. GitHub writes its own failures with the codes 500, 502 and 504,
// so only the row's status text tells them from a receiver that answered with the same code.
func FromLog(code int, status string) Answer {
	status = strings.ToLower(status)
	switch {
	case code/100 == 2 && status == "ok":
		return Answer{Code: code}
	case code/100 != 2 && strings.HasPrefix(status, "invalid http response"):
		return Answer{Code: code}
	case strings.Contains(status, "timed out"), strings.Contains(status, "deadline exceeded"):
		return Answer{TimedOut: true}
	}
	return Answer{}
}

// AsLogged is the reverse of FromLog.
func (a Answer) AsLogged() (code int, status string) {
	switch {
	case a.TimedOut:
		return http.StatusGatewayTimeout, "timed out"
	case a.Code == 0:
		return http.StatusBadGateway, "failed to connect to host"
	case a.Code/100 == 2:
		return a.Code, "OK"
	}
	return a.Code, "Invalid HTTP Response: " + strconv.Itoa(a.Code)
}

// Kind is what an answer means for the event that was sent.
type Kind string

// The kinds of answer.
const (
	// Taken is a 2xx.
	Taken Kind = "taken"
	// Final is an answer that the operator has named as meaning "seen, do not repeat".
	Final Kind = "final"
	// TimedOut means that the event may have been acted on, so sending it again may repeat the work.
	TimedOut Kind = "timed out"
	// Unavailable is a failure to connect, a 429 or a 503. These alone say nothing about the event.
	Unavailable Kind = "unavailable"
	// Refused is any other answer. It may be about this event alone, or about all of them.
	Refused Kind = "refused"
)

// Classify says what an answer means, given the answers that count as final.
func Classify(a Answer, final []Status) Kind {
	switch {
	case a.Code/100 == 2:
		return Taken
	case a.TimedOut && slices.Contains(final, Timeout):
		return Final
	case a.TimedOut:
		return TimedOut
	case a.Code != 0 && slices.Contains(final, strconv.Itoa(a.Code)):
		return Final
	case a.HungUp:
		return Refused
	case a.Code == 0, a.Code == http.StatusTooManyRequests, a.Code == http.StatusServiceUnavailable:
		return Unavailable
	}
	return Refused
}

// MeansDown reports whether an answer, given to several events in a row, shows that nobody is there to take them.
// That is so unless the application itself refused: 502 and 504 come from a gateway in front of it.
func MeansDown(a Answer) bool {
	kind := Classify(a, nil)
	fromGateway := a.Code == http.StatusBadGateway || a.Code == http.StatusGatewayTimeout
	return kind == Unavailable || kind == TimedOut || fromGateway
}

// FindsNobody reports whether an answer is no connection, a 502 or a 503. Trying again then repeats no work, and adds no load.
func FindsNobody(a Answer) bool {
	return a == Answer{} || a.Code == http.StatusBadGateway || a.Code == http.StatusServiceUnavailable
}

// Status names an answer that can be final: a status code such as "403", or Timeout.
// It is a plain string, because the reconciler's exported options hold a list of them.
type Status = string

// Timeout is the Status of a webhook that got no answer in time.
const Timeout Status = "timeout"

// ParseStatus reads a Status as a person types it.
func ParseStatus(typed string) (Status, error) {
	word := strings.ToLower(strings.TrimSpace(typed))
	if word == Timeout || word == "timed out" {
		return Timeout, nil
	}
	code, err := strconv.Atoi(word)
	if err != nil || code < 300 || code > 599 {
		return "", fmt.Errorf("%s is not a status code from 300 to 599, or the word timeout", text.Typed(typed))
	}
	return strconv.Itoa(code), nil
}

// downAfter is how many answers in a row make an outage.
const downAfter = 3

// ShowOutage reports whether the last of a row of failures show that nobody is there. The receiver may have acted on each that timed out.
func ShowOutage(failures []Answer) bool {
	cameFromReceiver := func(a Answer) bool { return !MeansDown(a) }
	return len(failures) >= downAfter && !slices.ContainsFunc(failures[len(failures)-downAfter:], cameFromReceiver)
}
