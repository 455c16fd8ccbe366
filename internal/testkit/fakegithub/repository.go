package fakegithub

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
)

// Repository is what the API shows of a repository's branches, runs, jobs, checks, issues, pull requests and comments.
// Each method changes that, and returns the webhook that GitHub would send. A test announces it at once, late or never.
type Repository struct {
	server *Server
	owner  *Owner

	branches     *Branches
	commits      map[string]commit
	activities   []activity      // oldest first
	runs         map[int64][]run // each run's attempts, oldest first
	jobs         map[int64]job
	checkRuns    map[int64]checkRun
	statuses     map[int64]status
	tickets      map[int64]*ticket
	ticketEvents []ticketEvent // oldest first
	comments     map[int64]*comment
	lastComment  int64
	// These have the checks that main requires.
	requiredByRules, requiredByProtection []string
}

// Repository returns the state of a repository, which is added if it is new.
func (s *Server) Repository(name string) *Repository {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner := s.findOrAdd(name)
	s.findOrAdd(owner.account())
	return s.stateOf(owner)
}

func (s *Server) stateOf(owner *Owner) *Repository {
	if owner.state == nil {
		owner.state = &Repository{
			server:    s,
			owner:     owner,
			branches:  NewBranches(owner.Name),
			commits:   map[string]commit{},
			runs:      map[int64][]run{},
			jobs:      map[int64]job{},
			checkRuns: map[int64]checkRun{},
			statuses:  map[int64]status{},
			tickets:   map[int64]*ticket{},
			comments:  map[int64]*comment{},
		}
		owner.state.branches.repositoryID = owner.ID
	}
	return owner.state
}

// Owner returns the repository's settings.
func (r *Repository) Owner() *Owner { return r.owner }

// Rename gives the repository a new OWNER/NAME. The old one redirects.
func (r *Repository) Rename(name string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.owner.FormerNames = append(r.owner.FormerNames, strings.ToLower(r.owner.Name))
	r.owner.Name = name
	r.branches.Repository = name
}

// now is in whole seconds, as GitHub's times are.
func (r *Repository) now() time.Time { return r.server.timeOfChange().UTC().Truncate(time.Second) }

// payloadJSON has the members of every webhook here but a push and a status.
type payloadJSON struct {
	Action      string          `json:"action"`
	Before      string          `json:"before,omitempty"`
	Reason      string          `json:"reason,omitempty"`
	Run         json.RawMessage `json:"workflow_run,omitempty"`
	Job         json.RawMessage `json:"workflow_job,omitempty"`
	CheckRun    json.RawMessage `json:"check_run,omitempty"`
	PullRequest json.RawMessage `json:"pull_request,omitempty"`
	Issue       json.RawMessage `json:"issue,omitempty"`
	Comment     json.RawMessage `json:"comment,omitempty"`
	Review      json.RawMessage `json:"review,omitempty"`
	Repository  json.RawMessage `json:"repository"`
}

func (r *Repository) event(name string, payload payloadJSON) Event {
	payload.Repository = render("repository", r.owner)
	encoded, _ := json.Marshal(payload)
	return Event{Name: name + "." + payload.Action, Payload: string(encoded), place: r.owner}
}

// newestFirst returns the values of a map whose keys are ids.
func newestFirst[T any](byID map[int64]T) []T {
	var values []T
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(byID))) {
		values = append(values, byID[id])
	}
	return values
}
