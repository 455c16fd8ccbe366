package ledger_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestTheWordsThatStoredEventsReferToNeverChange(t *testing.T) {
	words, err := os.ReadFile("packing.dict")
	want.NoError(t, err)
	want.Equal(t, "checksum", fmt.Sprintf("%x", sha256.Sum256(words)), "fa8794a27219c987903960915cfcc990d394b28536bb16422d0e39a25f041b52")
}

func receive(t *testing.T, l *ledger.Ledger, guid string, body []byte) int64 {
	t.Helper()
	event := ledger.Event{Source: "hook:1", GUID: guid, Event: "push", Headers: ledger.Headers{"X-Github-Delivery": {guid}}, Body: body}
	want.NoError(t, l.Receive(t.Context(), []ledger.Arrival{ledger.NewArrival(event, ledger.Now())}))
	id, err := l.LastEventID(t.Context())
	want.NoError(t, err)
	return id
}

func TestEveryBodyComesBackByteForByte(t *testing.T) {
	noise := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	repetitive := bytes.Repeat([]byte(`{"repository":{"full_name":"acme/api"}},`), 30_000)
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		for i, body := range [][]byte{{}, {0}, []byte("{ \"a\" :\r\n\"\xff\" }"), noise[:5000], noise, repetitive[:60<<10], repetitive} {
			guid := fmt.Sprint("guid-", i)
			events, err := l.WholeEvents(t.Context(), []int64{receive(t, l, guid, body)})
			want.NoError(t, err)
			want.Equal(t, guid+" is the same", bytes.Equal(events[0].Body, body), true)
			want.Equal(t, "its header", http.Header(events[0].Headers).Get("X-GitHub-Delivery"), guid)
		}
		want.Between(t, "bytes stored", testdb.Count(t, location, `SELECT length(body) FROM hookmend_events WHERE guid = 'guid-6'`), 1, len(repetitive)/100)
	})
}

func TestABodyThatIsNotPackedIsReadAsItIsAndADamagedOneIsNamed(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		id := receive(t, l, "a", nil)
		testdb.Exec(t, location, `UPDATE hookmend_events SET headers = '{"User-Agent":["old"]}', body = '{"zen":1}'`)
		events, err := l.WholeEvents(t.Context(), []int64{id})
		want.NoError(t, err)
		want.Equal(t, "body", string(events[0].Body), `{"zen":1}`)
		want.Equal(t, "header", http.Header(events[0].Headers).Get("User-Agent"), "old")

		testdb.Exec(t, location, `UPDATE hookmend_events SET headers = ''`)
		_, err = l.WholeEvents(t.Context(), []int64{id})
		want.Error(t, err, "its stored body is damaged")
	})
}

func TestPruningKeepsEachEventsID(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		ctx := t.Context()
		first, second := receive(t, l, "a", []byte("{}")), receive(t, l, "b", []byte("{}"))
		want.NoError(t, l.PruneEvents(ctx, ledger.Now().Add(time.Second), 0))
		for guid, id := range map[string]int64{"a": first, "b": second} {
			receipts, err := l.EventsOf(ctx, guid)
			want.NoError(t, err)
			want.Equal(t, "id of "+guid, receipts[0].ID, id)
		}
		events, err := l.WholeEvents(ctx, []int64{first, second})
		want.NoError(t, err)
		want.Equal(t, "events with bodies", len(events), 0)
		want.Equal(t, "the next id", receive(t, l, "c", []byte("{}")), second+1)
	})
}
