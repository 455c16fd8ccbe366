// Package channel names the outbox destinations that carry alerts.
// Each named receiver has destinations of its own, so its messages can go only to its own URLs.
package channel

import (
	"net/url"
	"strings"
)

// Service is where a channel sends its messages.
type Service string

// The services.
const (
	Webhook   Service = "webhook"
	Slack     Service = "slack"
	PagerDuty Service = "pagerduty"
)

const prefix = "alert:"

// Name is alert:SERVICE, or alert:RECEIVER:SERVICE for a named receiver. It never has a space in it.
func Name(receiver string, service Service) string {
	if receiver == "" {
		return prefix + string(service)
	}
	return prefix + url.QueryEscape(receiver) + ":" + string(service)
}

// IsAlert reports whether a destination of the outbox carries alerts, and not events.
func IsAlert(destination string) bool { return strings.HasPrefix(destination, prefix) }

// Names returns every name that a receiver's channels can have.
func Names(receiver string) []string {
	return []string{Name(receiver, Webhook), Name(receiver, Slack), Name(receiver, PagerDuty)}
}

// ReceiverOf returns the named receiver whose channel a destination is, or "" for any other destination.
func ReceiverOf(destination string) string {
	rest, isChannel := strings.CutPrefix(destination, prefix)
	escaped, _, isNamed := strings.Cut(rest, ":")
	if !isChannel || !isNamed {
		return ""
	}
	receiver, _ := url.QueryUnescape(escaped) // it is empty for a name that Name did not make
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
