package config

import (
	"fmt"
	"slices"

	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
)

// HookClaims finds the hooks that more than one receiver selects, and the receivers that would replay
// to another's application. The zero value is ready to use.
type HookClaims struct {
	first  map[hookIdentity]*Receiver
	pairs  []receiverPair
	shared map[receiverPair][]string

	receivers []*Receiver
	hookURLs  map[*Receiver][]string
}

type hookIdentity struct {
	api  string
	kind ledger.HookKind
	id   int64
}

type receiverPair struct{ first, second *Receiver }

// Add notes that a receiver selects a hook.
func (c *HookClaims) Add(receiver *Receiver, hook ledger.Hook) {
	if c.first == nil {
		c.first = map[hookIdentity]*Receiver{}
		c.shared = map[receiverPair][]string{}
		c.hookURLs = map[*Receiver][]string{}
	}
	if c.hookURLs[receiver] == nil {
		c.receivers = append(c.receivers, receiver)
	}
	c.hookURLs[receiver] = append(c.hookURLs[receiver], hook.URL)

	identity := hookIdentity{api: hook.API, kind: hook.Kind, id: hook.GitHubID}
	first, claimed := c.first[identity]
	if !claimed {
		c.first[identity] = receiver
		return
	}
	pair := receiverPair{first: first, second: receiver}
	if c.shared[pair] == nil {
		c.pairs = append(c.pairs, pair)
	}
	c.shared[pair] = append(c.shared[pair], hook.String())
}

// Conflicts returns an error for each two receivers that share hooks, or that wrongly share a replay-to.
func (c *HookClaims) Conflicts() (conflicts []error) {
	for _, pair := range c.pairs {
		conflicts = append(conflicts, fmt.Errorf(
			"%s: receivers %s and %s both select %s, and a hook belongs to one receiver: tell them apart with hook-url, hook or skip-repo",
			pair.second.line, pair.first.Name(), pair.second.Name(), text.Some(c.shared[pair], 3)))
	}
	return append(conflicts, c.replayConflicts()...)
}

// replayConflicts keeps one application from being handed another's gaps, which would then count as recovered.
func (c *HookClaims) replayConflicts() (conflicts []error) {
	for i, second := range c.receivers {
		for _, first := range c.receivers[:i] {
			if ShareReplayURL(first, second) && !c.shareHookURL(first, second) {
				conflicts = append(conflicts, fmt.Errorf(
					"%s: receivers %s and %s have the same replay-to, but their hooks deliver to different URLs: give each its own, or choose one with --receiver",
					second.line, first.Name(), second.Name()))
				break
			}
		}
	}
	return conflicts
}

func (c *HookClaims) shareHookURL(a, b *Receiver) bool {
	return slices.ContainsFunc(c.hookURLs[a], func(url string) bool { return slices.Contains(c.hookURLs[b], url) })
}

// ShareReplayURL reports whether two receivers replay their gaps to the same place.
func ShareReplayURL(a, b *Receiver) bool {
	return a.ReplayTo != nil && b.ReplayTo != nil && a.ReplayTo.String() == b.ReplayTo.String()
}
