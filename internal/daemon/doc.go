// Package daemon does hookmend's ongoing work: it runs the receivers' passes, once or on their schedules,
// tells their watchers, and keeps the inbox, the outbox and the admin listener going.
package daemon
