package fakegithub

import (
	"encoding/json"
	"fmt"
	"time"
)

// Branches makes the push events of one repository, with the links between commits that real ones have.
type Branches struct {
	Repository string
	// Heads has each branch's commit.
	Heads        map[string]string
	commits      int
	repositoryID int64
}

// NewBranches returns a repository that has had no push.
func NewBranches(repository string) *Branches {
	return &Branches{Repository: repository, Heads: map[string]string{}}
}

// Push adds a commit to a branch, which need not exist.
func (b *Branches) Push(branch string, at time.Time) Event {
	b.commits++
	return b.MoveTo(branch, fmt.Sprintf("%040x", b.commits), at)
}

// MoveTo moves a branch to any commit, as a force push does.
func (b *Branches) MoveTo(branch, commit string, at time.Time) Event {
	before, exists := b.Heads[branch]
	if !exists {
		before = noCommit
	}
	b.Heads[branch] = commit
	return Event{Name: "push", Payload: b.payload("refs/heads/"+branch, before, commit, at), At: at}
}

func (b *Branches) payload(ref, before, after string, at time.Time) string {
	return fmt.Sprintf(`{"ref":"%s","before":%q,"after":%q,"repository":{"id":%d,"full_name":%q,"pushed_at":%d},"sender":{"login":"a-bot"}}`,
		ref, before, after, b.repositoryID, b.Repository, at.Unix())
}

// Changing gives a push one commit that modifies these files.
func (e Event) Changing(files ...string) Event {
	modified, _ := json.Marshal(files) // plain strings
	e.Payload = fmt.Sprintf(`{"commits":[{"added":[],"removed":[],"modified":%s}],%s`, modified, e.Payload[1:])
	return e
}
