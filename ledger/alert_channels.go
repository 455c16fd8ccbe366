package ledger

import (
	"net/url"
	"strings"
)

// AlertService is where a channel sends its messages.
type AlertService string

// The services.
const (
	AlertWebhook   AlertService = "webhook"
	AlertSlack     AlertService = "slack"
	AlertPagerDuty AlertService = "pagerduty"
)

const channelPrefix = "alert:"

// AlertChannel names the outbox destination that carries alerts. It is alert:SERVICE, or alert:RECEIVER:SERVICE for a named receiver. It never has a space in it.
func AlertChannel(receiver string, service AlertService) string {
	if receiver == "" {
		return channelPrefix + string(service)
	}
	return channelPrefix + url.QueryEscape(receiver) + ":" + string(service)
}

// IsAlertChannel reports whether a destination of the outbox carries alerts, and not events.
func IsAlertChannel(destination string) bool { return strings.HasPrefix(destination, channelPrefix) }

// AlertChannels returns every name that a receiver's channels can have.
func AlertChannels(receiver string) []string {
	return []string{AlertChannel(receiver, AlertWebhook), AlertChannel(receiver, AlertSlack), AlertChannel(receiver, AlertPagerDuty)}
}

// ReceiverOfChannel returns the named receiver whose channel a destination is, or "" for any other destination.
func ReceiverOfChannel(destination string) string {
	rest, isChannel := strings.CutPrefix(destination, channelPrefix)
	escaped, _, isNamed := strings.Cut(rest, ":")
	if !isChannel || !isNamed {
		return ""
	}
	receiver, _ := url.QueryUnescape(escaped) // it is empty for a name that AlertChannel did not make
	return receiver
}

// ownerPrefix begins what the ledger stores as the owner of a named receiver's alerts.
const ownerPrefix = "receiver "

// AlertOwner is what the ledger stores as the owner of a named receiver's alerts.
func AlertOwner(receiver string) string { return ownerPrefix + receiver }

// ReceiverOfAlertOwner returns the named receiver in a stored owner, or "" for any other owner.
func ReceiverOfAlertOwner(owner string) string {
	receiver, isNamed := strings.CutPrefix(owner, ownerPrefix)
	if !isNamed {
		return ""
	}
	return receiver
}
