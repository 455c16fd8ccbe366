package verifyapi

import (
	"context"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
)

// sameMoment is how far apart two of GitHub's times may be and still belong to one change.
const sameMoment = 2 * time.Second

// hookSettings is what the hook subscribes to, and since when. With err, nothing else is set.
type hookSettings struct {
	Active    bool      `json:"active"`
	Events    []string  `json:"events"`
	UpdatedAt time.Time `json:"updated_at"`

	err error
}

// readSettings must follow the reading of the log, so that no row is newer than what it returns.
func (r *reader) readSettings(ctx context.Context) hookSettings {
	if r.hook.Owner == (ghapi.Owner{}) {
		return hookSettings{err: obstacle("an App's hook does not show its events or its last edit")}
	}
	settings, _, err := get[hookSettings](ctx, r, r.client, r.hook.Path())
	if err == nil && settings.UpdatedAt.IsZero() {
		err = obstacle("the hook has no updated_at")
	}
	if err != nil {
		return hookSettings{err: err}
	}
	return settings
}

// wantedPushAt reports whether the hook is known to have been subscribed to pushes at a time.
func (s hookSettings) wantedPushAt(at time.Time) bool {
	wantsPush := slices.Contains(s.Events, "push") || slices.Contains(s.Events, "*")
	return s.Active && wantsPush && at.Sub(s.UpdatedAt) > sameMoment
}

func checkUpdatedAt(log hookLog, settings hookSettings) observation {
	if settings.err != nil {
		return hinderedBy(settings.err)
	}
	// A ping comes with the making or editing of a hook, so its time proves nothing.
	log.rows = slices.DeleteFunc(slices.Clone(log.rows), func(row ghapi.Attempt) bool { return row.Event == "ping" })
	if len(log.rows) == 0 {
		return notObserved("the log has no delivery other than a ping")
	}
	sinceEdit := log.newest().Sub(settings.UpdatedAt)
	switch {
	case sinceEdit > time.Minute:
		return holds("the newest delivery came %s after it", roughly(sinceEdit))
	case sinceEdit.Abs() <= sameMoment && log.newest().Sub(log.oldest()) > time.Minute:
		return doesNotHold("it is the time of the newest delivery; if you edited the hook just then, check again later")
	}
	return notObserved("no delivery came more than a minute after the hook's last edit")
}
