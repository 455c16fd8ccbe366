package subject_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/examples"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// examplePayload is read with encoding/json, so that it shares no code with subject.Of.
type examplePayload struct {
	Repository struct {
		FullName string `json:"full_name"`
	} `json:"repository"`
	Ref         string       `json:"ref"`
	RefType     string       `json:"ref_type"`
	PullRequest exampleThing `json:"pull_request"`
	Issue       exampleThing `json:"issue"`
	Run         exampleThing `json:"workflow_run"`
	Job         exampleThing `json:"workflow_job"`
	Check       exampleThing `json:"check_run"`
	Release     exampleThing `json:"release"`
}

type exampleThing struct {
	ID        int64     `json:"id"`
	Number    int64     `json:"number"`
	UpdatedAt time.Time `json:"updated_at"`
}

func (p examplePayload) subject(event string) string {
	repository := p.Repository.FullName
	switch event {
	case "push":
		return repository + "@" + p.Ref
	case "create", "delete":
		return repository + map[string]string{"branch": "@refs/heads/", "tag": "@refs/tags/"}[p.RefType] + p.Ref
	case "pull_request", "pull_request_review", "pull_request_review_comment", "pull_request_review_thread":
		return fmt.Sprint(repository, "#", p.PullRequest.Number)
	case "issues", "issue_comment":
		return fmt.Sprint(repository, "#", p.Issue.Number)
	case "workflow_run":
		return fmt.Sprint(repository, "/runs/", p.Run.ID)
	case "workflow_job":
		return fmt.Sprint(repository, "/jobs/", p.Job.ID)
	case "check_run":
		return fmt.Sprint(repository, "/checks/", p.Check.ID)
	case "release":
		return fmt.Sprint(repository, "/releases/", p.Release.ID)
	}
	return ""
}

func TestEveryPublishedExampleHasTheRightSubjectOrNone(t *testing.T) {
	for _, host := range examples.Hosts(t) {
		t.Run(host, func(t *testing.T) { checkExamples(t, examples.Of(t, host)) })
	}
}

func checkExamples(t *testing.T, all []examples.Example) {
	total := len(all)
	byKind := map[subject.Kind]int{}
	for i, example := range all {
		facts := subject.Of(example.Event, example.Body)
		checkExample(t, fmt.Sprintf("%s, example %d", example.Event, i), example.Body, facts)
		kind, _ := facts.Subject.Split()
		byKind[kind]++
	}
	without := byKind[subject.None]
	delete(byKind, subject.None)
	t.Logf("%d payloads: %d have no subject, and %d have one: %v", total, without, total-without, byKind)
	if without == 0 || without == total {
		t.Error("want payloads with a subject, and payloads without")
	}
}

func checkExample(t *testing.T, name string, payload []byte, facts subject.Facts) {
	var decoded examplePayload
	want.NoError(t, json.Unmarshal(payload, &decoded))
	want.Equal(t, name+": subject", string(facts.Subject), decoded.subject(facts.Event))
	want.Equal(t, name+": its event can have one", subject.CanHaveOne(facts.Event), facts.Subject != "")
	want.Equal(t, name+": repository", facts.Repository, decoded.Repository.FullName)
	switch facts.Event {
	case "push":
		want.Equal(t, name+": it has a time and two commits", facts.ChangedAt > 0 && len(facts.Before+facts.After) == 80, true)
	case "pull_request":
		want.Equal(t, name+": time", facts.ChangedAt, decoded.PullRequest.UpdatedAt.Unix())
		want.Equal(t, name+": it has a head and a state", facts.After != "" && facts.State != "", true)
	case "issues":
		want.Equal(t, name+": time", facts.ChangedAt, decoded.Issue.UpdatedAt.Unix())
	}
}
