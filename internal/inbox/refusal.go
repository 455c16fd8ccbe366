package inbox

import (
	"net/http"

	"github.com/hookmend/hookmend/ledger"
)

// refusal is an error that is the sender's fault. The sender is shown its message.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var (
	errTooLarge = refusal{
		status:  http.StatusRequestEntityTooLarge,
		message: "the body is over GitHub's limit of 25 MB",
	}
	errCutShort = refusal{
		status:  http.StatusBadRequest,
		message: "the body was cut short, or came too slowly",
	}
	errBadSignature = refusal{
		status:  http.StatusUnauthorized,
		message: "the signature does not match: the hook's secret differs from the receiver's",
	}
)

func badHeader(name, advice string) error {
	return refusal{status: http.StatusBadRequest, message: name + " is missing or malformed" + advice}
}

// errGUIDTaken keeps a gap open. A rebuilt event's GUID can be worked out in advance, and the signature does not cover it,
// so a 202 would let someone who replays another signed body under that GUID make the event disappear.
var errGUIDTaken = refusal{status: http.StatusConflict, message: ledger.GUIDTakenError{}.Error()}
