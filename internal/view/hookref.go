package view

import (
	"github.com/hookmend/hookmend/ledger"
)

// HookRef names a hook in a result.
type HookRef struct {
	ID       int64           `json:"id,string"` // GitHub's; for an App's hook, the App's
	Kind     ledger.HookKind `json:"kind"`
	Name     string          `json:"name"`
	URL      string          `json:"url"`
	API      string          `json:"api_url"`
	Receiver string          `json:"receiver,omitempty"` // empty for a hook that only flags select

	// The rest is for Suggest.
	configFile      string
	policy          string
	besideReceivers bool // its ledger has named receivers
}

// RefOf names a hook.
func RefOf(h ledger.Hook) HookRef {
	return HookRef{
		ID:         h.GitHubID,
		Kind:       h.Kind,
		Name:       h.Name,
		URL:        h.URL,
		API:        h.API,
		Receiver:   h.Receiver,
		configFile: h.ConfigFile,
		policy:     h.Policy,
	}
}

func (r HookRef) hook() ledger.Hook {
	return ledger.Hook{GitHubID: r.ID, Kind: r.Kind, Name: r.Name, Policy: r.policy}
}

func (r HookRef) String() string { return r.hook().String() }

// Label is String with the hook's receiver, if it has a named one.
func (r HookRef) Label() string {
	if r.Receiver == "" {
		return r.String()
	}
	return r.String() + " of receiver " + r.Receiver
}
