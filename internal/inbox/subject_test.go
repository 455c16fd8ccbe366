package inbox_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestASubjectIsIndexedBeforeThe202(t *testing.T) {
	const payload = `{"ref":"refs/heads/main","repository":{"full_name":"acme/api"}}`
	testdb.Each(t, func(t *testing.T, location string) {
		r := start(t, location, secret)
		requests := []*http.Request{
			delivery("json", payload),
			delivery("json", payload, "X-GitHub-Hook-ID: 8"),
			delivery("form", "payload="+url.QueryEscape(payload), "Content-Type: application/x-www-form-urlencoded"),
		}
		for _, req := range requests {
			want.Equal(t, "status", r.post(req), http.StatusAccepted)
		}
		indexed := testdb.Count(t, location, `SELECT count(*) FROM hookmend_subjects WHERE subject = 'acme/api@refs/heads/main'`)
		want.Equal(t, "entries", indexed, 2)
	})
}
