package answer

import (
	"fmt"
	"net/http"
	"strconv"
)

// The inbox names itself in a header and in the body, since a proxy may drop either.
const (
	inboxHeader = "X-Hookmend-Inbox"
	inboxBody   = "stored by hookmend inbox %d\n"
)

// WriteStored is an inbox's answer to a delivery that it holds. GitHub's log keeps it, and so shows who took the delivery even after a restore.
func WriteStored(w http.ResponseWriter, inboxID int64) {
	NameInbox(w, inboxID)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(http.StatusAccepted)
	fmt.Fprintf(w, inboxBody, inboxID)
}

// NameInbox marks an answer as an inbox's.
func NameInbox(w http.ResponseWriter, inboxID int64) {
	w.Header().Set(inboxHeader, strconv.FormatInt(inboxID, 10))
}

// InboxOf returns the id of the inbox that gave an answer, or zero if none did.
func InboxOf(header http.Header, body string) (inboxID int64) {
	inboxID, err := strconv.ParseInt(header.Get(inboxHeader), 10, 64)
	if err != nil {
		_, _ = fmt.Sscanf(body, inboxBody, &inboxID) // any other body leaves it zero
	}
	return inboxID
}
