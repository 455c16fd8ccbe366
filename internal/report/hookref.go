package report

import (
	"fmt"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// HookRef names a hook in a document.
type HookRef struct {
	ID   int64           `json:"id,string"` // GitHub's; for an App's hook, the App's
	Kind ledger.HookKind `json:"kind"`
	Name string          `json:"name"`
	URL  string          `json:"url"`
	API  string          `json:"api_url"`
}

// RefOf names a hook.
func RefOf(h ledger.Hook) HookRef { return HookRef{h.GitHubID, h.Kind, h.Name, h.URL, h.API} }

func (r HookRef) hook() ledger.Hook { return ledger.Hook{GitHubID: r.ID, Kind: r.Kind, Name: r.Name} }

func (r HookRef) String() string { return r.hook().String() }

// Flags selects the hook on reconcile's command line. Without the API, another host's token would go to github.com.
func (r HookRef) Flags() string {
	flags := fmt.Sprintf("--repo %s --hook %d", text.Quote(r.Name), r.ID)
	switch r.Kind {
	case ledger.AppHook:
		flags = fmt.Sprintf("--app-hook --app-id %d", r.ID)
	case ledger.OrganizationHook:
		flags = fmt.Sprintf("--org-hooks %s --hook %d", text.Quote(r.Name), r.ID)
	}
	if r.API != ghapi.DotCom {
		flags += " --api-url " + text.Quote(r.API)
	}
	return flags
}
