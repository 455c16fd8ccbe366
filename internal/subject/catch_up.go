package subject

import (
	"cmp"
	"errors"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// mostCatchUpBytes leaves room for the rest of a payload under GitHub's 25 MB, which receivers are built for.
const mostCatchUpBytes = 20 << 20

// CatchUpPush gathers withheld pushes into one that tells of their commits, and leaves the ref where the newest push did.
type CatchUpPush struct {
	guids   []string
	before  string
	commits []string // as JSON
	size    int
}

// ErrRewritten means that there is no catch-up, since the withheld commits may no longer be part of the ref.
var ErrRewritten = errors.New("the ref was deleted or force-pushed")

// Add takes the next withheld push, oldest first. It returns false if that must be left for another catch-up, since this one is full.
func (c *CatchUpPush) Add(guid string, payload []byte) (fits bool, err error) {
	top := Read(payload)
	if rewritesHistory(top) {
		return false, ErrRewritten
	}
	commits := top.commits.Array()
	if len(c.guids) > 0 && (len(c.commits)+len(commits) > mostListedCommits || c.size+len(top.commits.Raw) > mostCatchUpBytes) {
		return false, nil
	}
	c.guids, c.before = append(c.guids, guid), cmp.Or(c.before, top.before.Str)
	c.size += len(top.commits.Raw)
	for _, commit := range commits {
		c.commits = append(c.commits, strings.Clone(commit.Raw))
	}
	return true, nil
}

func rewritesHistory(push Payload) bool { return push.forced.Bool() || IsNoCommit(push.after.Str) }

// Pushes is how many have been added.
func (c *CatchUpPush) Pushes() int { return len(c.guids) }

// GUID depends on the withheld pushes alone, so a receiver that drops repeats acts on them once.
func (c *CatchUpPush) GUID() string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("hookmend:catch-up:"+strings.Join(c.guids, ","))).String()
}

// Payload returns the newest push, with the start and the commits of the withheld ones.
func (c *CatchUpPush) Payload(newest []byte) ([]byte, error) {
	top := Read(newest)
	if rewritesHistory(top) {
		return nil, ErrRewritten
	}
	payload, beforeErr := sjson.SetBytes(newest, "before", c.before)
	payload, createdErr := sjson.SetBytes(payload, "created", IsNoCommit(c.before))
	payload, err := sjson.SetRawBytes(payload, "commits", []byte("["+strings.Join(c.commits, ",")+"]"))
	if page := top.repository.Get("html_url"); err == nil && page.Type == gjson.String && !IsNoCommit(c.before) {
		payload, err = sjson.SetBytes(payload, "compare", page.Str+"/compare/"+c.before+"..."+top.after.Str)
	}
	return payload, errors.Join(beforeErr, createdErr, err)
}
