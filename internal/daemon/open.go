package daemon

import (
	"log/slog"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/base/receipts"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/replay"
	"github.com/hookmend/hookmend/reconciler"
)

// Opened is what one run of a receiver works with.
type Opened struct {
	Options reconciler.Options
	Audit   *audit.Options // nil for no audit

	table *receipts.Table
}

// Open builds what a receiver's settings describe. It makes no call. Close must follow.
func Open(receiver *config.Receiver, log *slog.Logger) (opened Opened, err error) {
	opened = Opened{Options: receiver.Options, Audit: receiver.Audit}
	opened.Options.Log = log
	replayer := replay.Replayer{To: receiver.Replay.URL, Secret: receiver.Replay.Secret}
	if replayer.To != "" {
		opened.Options.Replay = replayer.Func()
	}
	if receiver.Rebuilds {
		opened.Audit = new(*receiver.Audit)
		opened.Audit.Replayer = &replayer
	}
	if receiver.Receipts != nil {
		opened.table, err = receipts.Open(receiver.Receipts.Location, receiver.Receipts.Query)
		opened.Options.ReceiptSource = opened.table
	}
	return opened, err
}

// Close closes the connections to the receiver's own table of receipts.
func (o Opened) Close() {
	if o.table != nil {
		_ = o.table.Close() // it was only read
	}
}

// credentialsOf reads a receiver's secrets afresh. Receivers that share a credential share its limits.
func (r *Runner) credentialsOf(receiver *config.Receiver) (*ghapi.Credentials, error) {
	return receiver.GitHub.Credentials(&r.session, r.logOf(receiver))
}
