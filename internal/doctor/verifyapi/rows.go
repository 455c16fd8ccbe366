package verifyapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
)

func checkStatuses(log hookLog) observation {
	successes, odd := 0, 0
	for _, row := range log.rows {
		if row.Code/100 != 2 {
			continue
		}
		successes++
		if !row.OK() {
			odd++
		}
	}
	switch {
	case successes == 0:
		return notObserved("no row has a 2xx code")
	case odd > 0:
		return doesNotHold("another status is in %d of %s", odd, text.Count(successes, "such row"))
	}
	return holds("seen in %s", text.Count(successes, "row"))
}

func checkRedeliveries(log hookLog) observation {
	firstAttempts := map[string]int{}
	unmarked, paired := 0, 0
	for _, row := range log.rows {
		if row.Redelivery {
			continue
		}
		firstAttempts[row.GUID]++
		if firstAttempts[row.GUID] > 1 {
			unmarked++
		}
	}
	for _, row := range log.rows {
		if row.Redelivery && firstAttempts[row.GUID] > 0 {
			paired++
		}
	}
	switch {
	case unmarked > 0:
		return doesNotHold("a GUID is repeated without the mark in %s", text.Count(unmarked, "row"))
	case paired == 0:
		return notObserved("the log has no redelivery beside its first attempt")
	}
	return holds("seen in %s", text.Count(paired, "redelivery"))
}

// detail is what GitHub sent in an attempt.
type detail[Payload any] struct {
	Request struct {
		Headers map[string]string `json:"headers"`
		Payload *Payload          `json:"payload"`
	} `json:"request"`
}

func readDetail[Payload any](ctx context.Context, r *reader, row ghapi.Attempt) (detail[Payload], error) {
	shown, _, err := get[detail[Payload]](ctx, r, r.client, fmt.Sprintf("%s/deliveries/%d", r.hook.Path(), row.ID))
	return shown, err
}

// checkPayloads tries several rows, since GitHub is known to lose the detail of one now and then.
func (r *reader) checkPayloads(ctx context.Context, log hookLog) observation {
	const rowsTried = 3
	rows := slices.DeleteFunc(slices.Clone(log.rows), func(row ghapi.Attempt) bool {
		age := r.age(row.At)
		return age < time.Hour || age > r.window-r.grace
	})
	slices.SortFunc(rows, func(a, b ghapi.Attempt) int { return a.At.Compare(b.At) })
	if len(rows) < rowsTried {
		return notObserved("the window has fewer than %d rows that are over an hour old", rowsTried)
	}
	for _, row := range rows[:rowsTried] {
		shown, err := readDetail[json.RawMessage](ctx, r, row)
		refusal, isRefusal := errors.AsType[*ghapi.Error](err)
		switch {
		case isRefusal && refusal.Status == http.StatusNotFound:
		case err != nil:
			return hinderedBy(err)
		case shown.Request.Payload != nil && len(shown.Request.Headers) > 0:
			return holds("a row that is %s old has both", roughly(r.age(row.At)))
		}
	}
	return doesNotHold("none of the %d oldest rows in the window has both", rowsTried)
}
