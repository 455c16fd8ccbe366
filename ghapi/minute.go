package ghapi

import (
	"sync"
	"time"
)

const (
	// GitHub allows 900 points a minute, a GET being one and a POST five.
	pointsPerMinute = 900
	postPoints      = 5

	// GitHub allows 90 s of its own time a minute, and advises estimating that from
	// response times. The rest is a margin for calls that are slower than those before.
	responseTimePerMinute = 80 * time.Second

	// spendingWindow is a minute, with a margin for the time that a call takes to arrive.
	spendingWindow = time.Minute + time.Second
)

// lastMinute is what one credential has lately spent of GitHub's secondary limits.
type lastMinute struct {
	mu           sync.Mutex
	points       []time.Time   // when each was spent
	responses    []response    // oldest first
	responseTime time.Duration // their sum
	average      time.Duration // as of the latest, so that it outlasts a quiet minute
}

type response struct {
	endedAt time.Time
	took    time.Duration
}

func (m *lastMinute) addPoints(now time.Time, points int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for range points {
		m.points = append(m.points, now)
	}
}

func (m *lastMinute) addResponse(now time.Time, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.responses = append(m.responses, response{endedAt: now, took: took})
	m.responseTime += took
	m.average = m.responseTime / time.Duration(len(m.responses))
}

// roomAt is the earliest time at which one more call fits within both limits.
func (m *lastMinute) roomAt(now time.Time, points, inFlight int) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forgetOld(now)
	at := m.responseTimeRoomAt(now, inFlight)
	if excess := len(m.points) + points - pointsPerMinute; excess > 0 {
		at = later(at, m.points[excess-1].Add(spendingWindow))
	}
	return at
}

func (m *lastMinute) forgetOld(now time.Time) {
	for len(m.points) > 0 && now.Sub(m.points[0]) >= spendingWindow {
		m.points = m.points[1:]
	}
	for len(m.responses) > 0 && now.Sub(m.responses[0].endedAt) >= spendingWindow {
		m.responseTime -= m.responses[0].took
		m.responses = m.responses[1:]
	}
}

// responseTimeRoomAt expects the next call, and each that is in flight, to take the average time.
func (m *lastMinute) responseTimeRoomAt(now time.Time, inFlight int) time.Time {
	excess := m.responseTime + m.average*time.Duration(inFlight+1) - responseTimePerMinute
	at := now
	for _, oldest := range m.responses {
		if excess <= 0 {
			break
		}
		excess -= oldest.took
		at = oldest.endedAt.Add(spendingWindow)
	}
	if excess > 0 && inFlight > 0 {
		// The calls in flight fill the minute by themselves, so look again when they have ended.
		at = later(at, now.Add(m.average))
	}
	return at
}
