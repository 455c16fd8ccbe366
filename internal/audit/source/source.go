// Package source knows each kind of event that the audit covers: how to list what happened, what that shares with
// its delivery, and how to rebuild a payload. Each kind is one file, which registers itself.
package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/ledger"
)

// Source is one kind of event.
type Source struct {
	Event   string
	Actions []string // one empty action for an event that has none
	// Permission is the one that reading needs, as GitHub's settings name it.
	Permission string
	// Probe is a path below a repository that answers only with that permission.
	Probe string

	// repeating has the actions whose key can occur again, so that only their times tell them apart.
	repeating []string
	// detail is what tells apart two events of one action about one subject. It is optional.
	detail  func(subject.Facts) string
	list    func(context.Context, *Listing) error
	rebuild func(context.Context, *Builder, ledger.Fact) (payload, error)
}

var sources []*Source

func register(s Source) {
	sources = append(sources, &s)
	slices.SortFunc(sources, func(a, b *Source) int { return strings.Compare(a.Event, b.Event) })
}

// All returns every source, by the name of its event.
func All() []*Source { return sources }

// Of returns the source that covers an action of an event, or nil.
func Of(event, action string) *Source {
	for _, s := range sources {
		if s.Event == event && slices.Contains(s.Actions, action) {
			return s
		}
	}
	return nil
}

// Key is what a fact shares with its delivery. It leaves the repository out, so that it outlasts a rename.
// It is empty for an event that the audit does not cover.
func Key(f subject.Facts) string {
	s := Of(f.Event, f.Action)
	if s == nil || f.Subject == "" {
		return ""
	}
	key := f.Event + " " + f.Action + " " + strings.TrimPrefix(string(f.Subject), f.Subject.Repository())
	if s.detail == nil {
		return key
	}
	return key + " " + s.detail(f)
}

// Repeats reports whether another event can have the same key, as when an issue is closed a second time.
func Repeats(f subject.Facts) bool {
	s := Of(f.Event, f.Action)
	return s != nil && slices.Contains(s.repeating, f.Action)
}

// SecondsApart is how far two events are from each other, by the times in their payloads.
func SecondsApart(a, b subject.Facts) int64 {
	return max(a.ChangedAt-b.ChangedAt, b.ChangedAt-a.ChangedAt)
}

// ClockSlack is how much earlier than a fact its delivery can seem to be, by the inbox's clock.
const ClockSlack = 5 * time.Minute

// sameMoment is how many seconds GitHub's records of one moment may differ by.
const sameMoment = 5

// SameEvent reports whether two payloads of one repository surely announce the same thing.
func SameEvent(a, b subject.Facts) bool {
	key := Key(a)
	return key != "" && key == Key(b) && (!Repeats(a) || SecondsApart(a, b) <= sameMoment)
}

// guidOf makes a UUID of version 8, which is for an application's own scheme. GitHub's are of version 1.
func guidOf(f ledger.Fact) string {
	identity := fmt.Sprint(f.RepositoryID, " ", f.Key)
	if Repeats(f.Facts) {
		identity += fmt.Sprint(" ", f.Sequence)
	}
	sum := sha256.Sum256([]byte(identity))
	sum[6] = sum[6]&0x0f | 0x80
	sum[8] = sum[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
