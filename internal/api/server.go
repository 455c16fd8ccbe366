// Package api serves received events over HTTP to the holders of tokens, and is the client of that service.
package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/ledger"
)

// Prefix is the path that the routes are under.
const Prefix = "/api/"

// NewToken returns a secret, and the hash that the ledger keeps of it. The secret is random, so a fast hash is enough.
func NewToken() (secret, hash string) {
	secret = "hm_" + strings.ToLower(rand.Text()+rand.Text())
	return secret, hashOf(secret)
}

func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// mostReaders bounds memory, and leaves most connections to GitHub.
const mostReaders = 256

type server struct {
	ledger  *ledger.Ledger
	log     *slog.Logger
	closing context.Context
	readers *semaphore.Weighted
}

// request is a call whose token and query have been read.
type request struct {
	query
	reader events.Reader
}

// Handler serves the routes. Streams end when closing does, and their clients resume elsewhere.
func Handler(closing context.Context, l *ledger.Ledger, log *slog.Logger) http.Handler {
	s, mux := server{l, log, closing, semaphore.NewWeighted(mostReaders)}, http.NewServeMux()
	mux.Handle("GET "+Prefix+"cursor", s.guard(s.cursor))
	mux.Handle("GET "+Prefix+"events", s.guard(s.events))
	mux.Handle("GET "+Prefix+"wait", s.guard(s.wait))
	mux.Handle("GET "+Prefix+"stats", s.guard(s.stats))
	return mux
}

type problem struct {
	Error string `json:"error"`
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

func (s server) guard(handle func(context.Context, http.ResponseWriter, request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.closing, cancel)()
		call, err := s.read(ctx, r)
		if err == nil && !s.readers.TryAcquire(1) {
			err = refusal{http.StatusServiceUnavailable, "too many readers; try again"}
		} else if err == nil {
			defer s.readers.Release(1)
			err = handle(ctx, w, call)
		}
		if refused, ok := errors.AsType[refusal](err); ok {
			w.Header().Set("WWW-Authenticate", "Bearer")
			answer(w, refused.status, problem{refused.message})
		} else if err != nil && r.Context().Err() == nil {
			s.log.Error("events not read", "error", err)
			answer(w, http.StatusServiceUnavailable, problem{"the ledger is unavailable"})
		}
	})
}

type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func (s server) read(ctx context.Context, r *http.Request) (call request, err error) {
	_, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	call.reader.Ledger = s.ledger
	if call.reader.Grant, err = s.ledger.Token(ctx, hashOf(secret)); call.reader.Grant.Name == "" {
		return call, cmp.Or[error](err, refusal{http.StatusUnauthorized, "the token is missing, wrong or revoked: hookmend token create makes one"})
	}
	if call.query, err = parseQuery(r.URL.RawQuery); err != nil {
		return call, refusal{http.StatusBadRequest, err.Error()}
	}
	if err = call.reader.Check(ctx, call.after); errors.Is(err, events.ErrCursor) {
		return call, refusal{http.StatusBadRequest, err.Error()}
	}
	return call, err
}

type position struct {
	Cursor int64 `json:"cursor,string"`
}

func (server) cursor(ctx context.Context, w http.ResponseWriter, r request) error {
	latest, err := r.reader.Latest(ctx)
	if err == nil {
		answer(w, http.StatusOK, position{latest})
	}
	return err
}

func (server) stats(ctx context.Context, w http.ResponseWriter, r request) error {
	stats, err := r.reader.Stats(ctx, r.filter, r.by)
	if err == nil {
		answer(w, http.StatusOK, stats)
	}
	return err
}

var errFound = errors.New("found")

// wait answers with the first match, or at the timeout with 204 and a cursor from which to ask again. A timeout of zero looks once.
func (s server) wait(ctx context.Context, w http.ResponseWriter, r request) (err error) {
	if !r.hasCursor && r.filter.Since == 0 {
		if r.after, err = r.reader.Latest(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.timeout, time.Minute))
	defer cancel()
	err = r.reader.Stream(ctx, r.filter, r.after, r.timeout > 0, func(e events.Event) error {
		if err := s.stillGranted(ctx, r); err != nil {
			return err
		}
		answer(w, http.StatusOK, e)
		return errFound
	})
	switch {
	case errors.Is(err, errFound):
		return nil
	case err != nil && ctx.Err() == nil && !errors.Is(err, errRevoked):
		return err
	}
	w.Header().Set("X-Cursor", strconv.FormatInt(r.after, 10))
	w.WriteHeader(http.StatusNoContent)
	return nil
}

var errRevoked = errors.New("the token was revoked")

func (s server) stillGranted(ctx context.Context, r request) error {
	grant, err := s.ledger.Token(ctx, r.reader.Grant.Hash)
	if err == nil && grant.Name == "" {
		return errRevoked
	}
	return err
}
