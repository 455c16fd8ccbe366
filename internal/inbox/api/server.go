// Package api serves received events over HTTP to the holders of tokens, and is the client of that service.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/wait"
	"github.com/hookmend/hookmend/ledger"
)

// Prefix is the path that the routes are under.
const Prefix = "/api/"

type server struct {
	ledger   *ledger.Ledger
	log      *slog.Logger
	closing  context.Context
	slots    *slots
	follower *events.Follower
	uses     *useRecorder
}

// request is a call whose token and query have been read.
type request struct {
	query
	// stateQuery takes the place of query for the state route, which has parameters of its own.
	stateQuery wait.Query
	token      ledger.Token
	reader     events.Reader
	slots      *tokenSlots
}

// route is one path of the API.
type route struct {
	// readQuery fills in the request's parameters.
	readQuery func(r *request, raw string) error
	// answer returns an error only if it has written nothing.
	answer func(context.Context, http.ResponseWriter, request) error
}

// refusal is an error whose status and message are shown to the client.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func badRequest(err error) error { return refusal{status: http.StatusBadRequest, message: err.Error()} }

type errorBody struct {
	Error string `json:"error"`
}

type cursorBody struct {
	Cursor int64 `json:"cursor,string"`
}

// Handler serves the routes. Streams end when closing does, and their clients resume elsewhere.
func Handler(closing context.Context, l *ledger.Ledger, log *slog.Logger) http.Handler {
	s := server{
		ledger:   l,
		log:      log,
		closing:  closing,
		slots:    &slots{byToken: map[string]*tokenSlots{}},
		follower: events.NewFollower(l),
		uses:     &useRecorder{ledger: l, log: log, triedAt: map[string]ledger.Time{}},
	}
	mux := http.NewServeMux()
	for name, route := range s.routes() {
		mux.Handle("GET "+Prefix+name, s.handler(route))
	}
	return mux
}

// routes are described in docs/openapi.yaml.
func (s server) routes() map[string]route {
	return map[string]route{
		"cursor": {readQuery: readEventQuery, answer: s.cursor},
		"events": {readQuery: readEventQuery, answer: s.events},
		"wait":   {readQuery: readEventQuery, answer: s.wait},
		"stats":  {readQuery: readEventQuery, answer: s.stats},
		"state":  {readQuery: readStateQuery, answer: s.state},
	}
}

// handler adds what every route needs: headers, the checks of serve, and an answer to each error.
func (s server) handler(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		err := s.serve(w, r, route)
		refused, isRefusal := errors.AsType[refusal](err)
		clientLeft := r.Context().Err() != nil
		switch {
		case isRefusal:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeJSON(w, refused.status, errorBody{Error: refused.message})
		case err != nil && !clientLeft:
			s.log.Error("events not read", "error", err)
			writeJSON(w, http.StatusServiceUnavailable, errorBody{Error: "the ledger is unavailable"})
		}
	})
}

// serve calls a route if the token and the query are good, and there is room for another reader.
func (s server) serve(w http.ResponseWriter, r *http.Request, route route) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stopWatching := context.AfterFunc(s.closing, cancel)
	defer stopWatching()

	call, err := s.readRequest(ctx, r, route)
	if err != nil {
		return err
	}
	call.slots, err = s.slots.take(call.token.Hash)
	if err != nil {
		return err
	}
	defer s.slots.release(call.token.Hash)
	if call.token.ExpiresAt == 0 {
		return route.answer(ctx, w, call)
	}

	expired := expiredRefusal(call.token)
	untilExpiry, stopTimer := context.WithDeadlineCause(ctx, call.token.ExpiresAt.UTC(), expired)
	defer stopTimer()
	err = route.answer(untilExpiry, w, call)
	if err != nil && errors.Is(context.Cause(untilExpiry), expired) {
		return expired
	}
	return err
}

func (s server) readRequest(ctx context.Context, r *http.Request, route route) (request, error) {
	_, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, err := s.useToken(ctx, ledger.HashOf(secret))
	if err != nil {
		return request{}, err
	}
	call := request{token: token, reader: events.Reader{Ledger: s.ledger, Grant: token, Follower: s.follower}}
	if err := route.readQuery(&call, r.URL.RawQuery); err != nil {
		return request{}, badRequest(err)
	}
	err = call.reader.Check(ctx, call.after)
	if errors.Is(err, events.ErrCursor) {
		return request{}, badRequest(err)
	}
	return call, err
}

func (server) cursor(ctx context.Context, w http.ResponseWriter, r request) error {
	latest, err := r.reader.Latest(ctx)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, cursorBody{Cursor: latest})
	return nil
}

func (server) stats(ctx context.Context, w http.ResponseWriter, r request) error {
	stats, err := r.reader.Stats(ctx, r.filter, r.by)
	if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, stats)
	return nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}

// state serves what the inbox has on a run, a commit, a branch, a pull request or a conversation.
func (s server) state(ctx context.Context, w http.ResponseWriter, r request) error {
	page, err := wait.LedgerInbox{Reader: r.reader}.State(ctx, r.stateQuery)
	switch {
	case errors.Is(err, wait.ErrNotGranted):
		return refusal{status: http.StatusForbidden, message: err.Error()}
	case errors.Is(err, events.ErrCursor):
		return badRequest(err)
	case s.closing.Err() != nil:
		return refusal{status: http.StatusServiceUnavailable, message: "the server is stopping"}
	case err != nil:
		return err
	}
	// The token may have been revoked, or have expired, during the wait.
	if _, err := s.useToken(ctx, r.token.Hash); err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}
