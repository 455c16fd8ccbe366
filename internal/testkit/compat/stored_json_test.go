package compat

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// wantStoredAs checks both directions, since what this release writes is what later ones must read.
func wantStoredAs[T any](t *testing.T, value T, stored string) {
	t.Helper()
	var read T
	want.NoError(t, json.Unmarshal([]byte(stored), &read))
	want.Equal(t, "what is read", read, value)

	written, err := json.Marshal(value)
	want.NoError(t, err)
	want.Equal(t, "what is written", decode(t, string(written)), decode(t, stored))
}

// decode makes the order of keys and the spaces between them irrelevant.
func decode(t *testing.T, document string) any {
	var decoded any
	want.NoError(t, json.Unmarshal([]byte(document), &decoded))
	return decoded
}

func hour(n int) ledger.Time { return ledger.At(time.Date(2026, time.March, 14, n, 0, 0, 0, time.UTC)) }

// These documents are in released ledgers, so they are never edited.
func TestStoredJSONKeepsItsForm(t *testing.T) {
	t.Run("a hook's policy", func(t *testing.T) {
		policy := ledger.Policy{
			Window: 72 * time.Hour, Grace: 5 * time.Minute, Backoff: time.Minute, MaxRedeliveries: 10, DownAfter: 30 * time.Minute,
			Filter: ledger.Filter{
				Events:     []string{"push"},
				SkipEvents: []string{"issues.opened"},
				MaxAges:    []ledger.MaxAge{{Event: "push", Age: time.Second}},
			},
		}
		wantStoredAs(t, policy, `{
			"window": 259200000000000, "grace": 300000000000, "backoff": 60000000000, "max_redeliveries": 10, "down_after": 1800000000000,
			"filter": {"events": ["push"], "skip_events": ["issues.opened"], "max_ages": [{"event": "push", "age": 1000000000}]}}`)
	})
	t.Run("a hook's reading", func(t *testing.T) {
		span := ledger.Range{From: hour(1), To: hour(2)}
		scans := []ledger.Scan{{Range: span, Began: hour(3), Cursor: "v1_7"}}
		reading := ledger.Reading{
			Coverage: span, Accounted: hour(4), SweptAt: hour(5), Scans: scans, ByHand: []ledger.Range{span}, ScansByHand: scans,
			Head: ledger.Head{ETag: "tag", Next: "v1_9", Reaches: hour(6), Newest: []string{"guid"}, Flowing: true},
		}
		wantStoredAs(t, reading, `{
			"coverage": {"from": "2026-03-14T01:00:00Z", "to": "2026-03-14T02:00:00Z"},
			"accounted": "2026-03-14T04:00:00Z", "swept_at": "2026-03-14T05:00:00Z",
			"scans": [{"from": "2026-03-14T01:00:00Z", "to": "2026-03-14T02:00:00Z", "began": "2026-03-14T03:00:00Z", "cursor": "v1_7"}],
			"by_hand": [{"from": "2026-03-14T01:00:00Z", "to": "2026-03-14T02:00:00Z"}],
			"scans_by_hand": [{"from": "2026-03-14T01:00:00Z", "to": "2026-03-14T02:00:00Z", "began": "2026-03-14T03:00:00Z", "cursor": "v1_7"}],
			"head": {"etag": "tag", "next": "v1_9", "reaches": "2026-03-14T06:00:00Z", "newest": ["guid"], "flowing": true}}`)
	})
	t.Run("listings", func(t *testing.T) {
		owner := ghapi.Owner{Account: "acme", Repository: "api"}
		hook := ghapi.Hook{Owner: owner, ID: 105, URL: "https://ci.example.com/", ContentType: "json", Active: true, HasSecret: true}
		wantStoredAs(t, ghapi.List[ghapi.Hook]{Items: []ghapi.Hook{hook}, NextPage: 2}, `{
			"items": [{
				"owner": {"account": "acme", "repository": "api"},
				"id": 105, "url": "https://ci.example.com/", "content_type": "json", "active": true, "has_secret": true}],
			"next_page": 2}`)
		wantStoredAs(t, ghapi.List[ghapi.Owner]{Items: []ghapi.Owner{owner}}, `{"items": [{"account": "acme", "repository": "api"}], "next_page": 0}`)
		wantStoredAs(t, ghapi.List[int64]{Items: []int64{102}}, `{"items": [102], "next_page": 0}`)
	})
	t.Run("headers", func(t *testing.T) {
		wantStoredAs(t, ledger.Headers{"X-Github-Event": {"push"}}, `{"X-Github-Event": ["push"]}`)
	})
	t.Run("a token's repositories", func(t *testing.T) {
		wantStoredAs(t, ledger.Repositories{"acme/api"}, `["acme/api"]`)
	})
	t.Run("an alert in the outbox", func(t *testing.T) {
		message := alert.Message{
			Incident: "incident", Kind: "dead_letters", Status: "firing", Time: hour(1), Summary: "summary", Text: "text",
			HookCount: 1, Destination: "app", Count: 2, BlindGaps: 3, Events: []ledger.Share{{Name: "push", Count: 2}},
			GUIDs: []string{"guid"}, Deadline: hour(2), Saved: 4, Cause: "cause", Next: "hookmend gaps",
		}
		wantStoredAs(t, message, `{
			"incident": "incident", "kind": "dead_letters", "status": "firing", "time": "2026-03-14T01:00:00Z", "summary": "summary", "text": "text",
			"hooks": null, "hook_count": 1, "destination": "app", "count": 2, "blind_gaps": 3, "events": [{"name": "push", "count": 2}],
			"guids": ["guid"], "deadline": "2026-03-14T02:00:00Z", "payloads_saved": 4, "cause": "cause", "next": "hookmend gaps"}`)
	})
}
