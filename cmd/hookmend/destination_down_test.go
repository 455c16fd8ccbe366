package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestTwoReplicasTellOnceOfADestinationThatGoesDownAndRecovers(t *testing.T) {
	eachStage(t, func(s *stage) {
		var isMended atomic.Bool
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !isMended.Load() {
				w.Header().Set("Retry-After", "3600")
				http.Error(w, fmt.Sprint("migrating; you sent ", r.Header.Get("Authorization")[len("Bearer "):]), http.StatusServiceUnavailable)
			}
		}))
		s.Cleanup(app.Close)
		pager := startConsumer(s.T)
		file := s.destinationsFile(`
serve: {alert-webhook-url: %s}
destinations:
  app: {url: %s, down-after: 1ms, schedule: 1s, headers: {Authorization: Bearer HUSH-token}}`, pager.URL, app.URL)
		s.serve("127.0.0.1:0", "--config", file)
		s.serve("127.0.0.1:0", "--config", file)
		s.hooks[0].Emit(fakegithub.Event{Name: "push"})

		pager.await(s.T, 1)
		shown := s.run("outbox")
		want.Text(s, shown, "Down: nothing has got through", "Held by its Retry-After until", "answered 503", "Its answer: migrating; you sent …")
		status := s.run("status")
		want.Text(s, status, "Destination app is down.")
		want.NoText(s, shown+status+s.run("status", "--html", "-"), "HUSH")
		want.Equal(s, "state", gjson.Get(s.run("outbox", "--json"), `destinations.#(name=="app").health.state`).Str, "down")

		isMended.Store(true)
		want.Text(s, s.run("outbox", "resume", "app"), "lifted its Retry-After hold")
		var told []string
		for _, message := range pager.await(s.T, 2) {
			told = append(told, gjson.GetBytes(message.Body, "[kind,status]").Raw)
		}
		want.Equal(s, "messages", told, []string{`["destination_down","firing"]`, `["destination_down","resolved"]`})
		want.Text(s, s.run("status"), "Outbox app: 0 unsent, 0 dead letters. State: ok.")
	})
}
