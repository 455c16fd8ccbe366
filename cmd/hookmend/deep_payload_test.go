package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// nestedTo puts arrays into an event's payload, until that is nested to a depth.
func nestedTo(depth int, e fakegithub.Event) fakegithub.Event {
	e.Payload = `{"deep":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "," + e.Payload[1:]
	return e
}

func TestADeeplyNestedPayloadIsNamedAndHidesNoOtherEvent(t *testing.T) {
	t.Parallel()
	w := newWaitStage(newStage(t, testdb.SQLite(t)))
	dispatch := fakegithub.Event{Name: "repository_dispatch", Payload: `{"tags":["[\"[{"],"repository":{"full_name":"acme/api"}}`}
	var deep []string
	for _, depth := range []int{9_999, 10_000, 1_000_000} {
		deep = append(deep, w.hooks[0].Emit(nestedTo(depth, dispatch)))
	}
	w.emit(nestedTo(100, dispatch))

	for _, w.hookmend = range []launch.Binary{w.hookmend, w.client} {
		p := w.start("events", "--where", "repository.full_name=acme/api", "--jq", ".payload.tags[]")
		want.Equal(t, "the last event's tag", w.ends(p, 0, deep...), "[\"[{\n")
		want.Equal(t, "cursors", w.run("events", "--follow", "--limit", "4", "--jq", ".cursor"), "1\n2\n3\n4\n")
		want.Equal(t, "payloads left out", strings.Count(w.run("events", "--json"), `"payload":null,"payload_omitted":true`), 3)
		want.Text(t, w.run("wait", "--cursor", "0", "--jq", ".guid"), deep[0])
		want.Text(t, w.run("stats", "--where", "deep.0.0!=x"), "matches 4 ")
	}
	code, body := get(t, w.server.URL+"/api/wait?cursor=0", w.token)
	want.Equal(t, "status", code, http.StatusOK)
	want.Text(t, body, `"payload_omitted":true`)

	following := w.beginOnEmptyInbox("run acme/api/runs/1")
	w.emit(nestedTo(9_999, w.setRun(1, 1, oldCommit, "failure")))
	w.ends(following, 4)
}

func TestAFailedDeliveryWithADeeplyNestedPayloadIsRecovered(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.github.Set(func(settings *fakegithub.Settings) { settings.Wrap = nil }) // GitHub's description cannot judge such a payload.
	s.sink.Always(fakegithub.Down)
	s.hooks[0].Emit(nestedTo(9_999, fakegithub.Event{Name: "repository_dispatch", Payload: `{"action":"x"}`}))
	s.sink.Always(fakegithub.Take)
	s.run("reconcile", "acme/api", "--grace", "0s")
	want.Equal(t, "recovered", s.took(), 1)
}
