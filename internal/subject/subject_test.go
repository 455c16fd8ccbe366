package subject_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// of reads a payload of acme/api that has these fields.
func of(event, fields string) subject.Facts {
	return subject.Of(event, []byte(`{"repository":{"full_name":"acme/api"},`+fields+`}`))
}

func TestEachEventHasItsSubject(t *testing.T) {
	for _, c := range []struct {
		event, fields string
		subject       subject.Subject
	}{
		{"push", `"ref":"refs/heads/feature/é#1"`, "acme/api@refs/heads/feature/é#1"},
		{"create", `"ref":"v1","ref_type":"tag"`, "acme/api@refs/tags/v1"},
		{"delete", `"ref":"old","ref_type":"branch"`, "acme/api@refs/heads/old"},
		{"pull_request", `"pull_request":{"number":42}`, "acme/api#42"},
		{"pull_request_review", `"pull_request":{"number":42}`, "acme/api#42"},
		{"issue_comment", `"issue":{"number":42}`, "acme/api#42"},
		{"workflow_run", `"workflow_run":{"id":3800000000000000001}`, "acme/api/runs/3800000000000000001"},
		{"workflow_job", `"workflow_job":{"id":456,"run_id":123}`, "acme/api/jobs/456"},
		{"check_run", `"check_run":{"id":7}`, "acme/api/checks/7"},
		{"release", `"release":{"id":8}`, "acme/api/releases/8"},

		{"star", `"action":"created"`, ""},
		{"workflow_job", `"workflow_job":null`, ""},
		{"workflow_job", `"workflow_job":{"id":"456"}`, ""},
		{"workflow_job", `"workflow_job":{"id":4.5}`, ""},
		{"workflow_job", `"workflow_job":[{"id":4}]`, ""},
		{"issues", `"issue":{"number":0}`, ""},
		{"push", `"ref":""`, ""},
		{"push", `"ref":"refs/heads/"`, ""},
		{"push", `"ref":"refs/heads/a\u001b[2J"`, ""},
		{"push", `"commits":[{"ref":"refs/heads/main"}]`, ""},
		{"push", `"ref":"refs/heads/main","repository":null`, ""},
	} {
		want.Equal(t, c.event+" "+c.fields, of(c.event, c.fields).Subject, c.subject)
	}
	for _, payload := range []string{"", "null", "[]", `{"repository":`, "\xff"} {
		want.Equal(t, "the payload "+payload, subject.Of("push", []byte(payload)), subject.Facts{Event: "push"})
	}
}

func TestASubjectAsPeopleTypeIt(t *testing.T) {
	for typed, key := range map[string]string{
		"Acme/API@Main":         "acme/api@refs/heads/Main",
		"acme/api@refs/tags/v1": "acme/api@refs/tags/v1",
		"acme/api#42":           "acme/api#42",
		"acme/api/jobs/456":     "acme/api/jobs/456",
		"https://github.com/acme/api/pull/42/files#diff":      "acme/api#42",
		"https://github.com/acme/api/actions/runs/123?pr=42":  "acme/api/runs/123",
		"https://ghe.example/acme/api/actions/runs/1/job/456": "acme/api/jobs/456",
		"https://github.com/acme/api/tree/caf%C3%A9%231":      "acme/api@refs/heads/café#1",
		"https://github.com/acme/api/runs/7":                  "acme/api/checks/7",
		"github.com/acme/api/pull/42":                         "acme/api#42",
		"acme/api/runs/7":                                     "acme/api/runs/7",
		"acme/api@100%25":                                     "acme/api@refs/heads/100%25",
		"https://github.com/acme/api/tree/feature/x":          "acme/api@refs/heads/feature/x",
	} {
		parsed, err := subject.Parse(" " + typed + "\n")
		want.NoError(t, err)
		want.Equal(t, typed, parsed.Key(), key)
	}
	for _, typed := range []string{"", "main", "#42", "acme/api", "acme/api#x", "acme/api@"} {
		_, err := subject.Parse(typed)
		want.Error(t, err, "write OWNER/NAME@BRANCH")
	}
}

// FuzzOf holds that any payload gives facts that a database can store, and a subject that can be typed back.
func FuzzOf(f *testing.F) {
	const repository = `{"repository":{"full_name":"acme/api","pushed_at":1},`
	f.Add("push", []byte(repository+`"ref":"refs/heads/main","before":"a","after":"b"}`))
	f.Add("create", []byte(repository+`"ref":"v1","ref_type":"tag"}`))
	f.Add("pull_request", []byte(repository+`"action":"closed","pull_request":{"number":4,"updated_at":"2026-03-10T12:00:00Z"}}`))
	f.Add("workflow_run", []byte(repository+`"workflow_run":{"id":1,"run_attempt":-2}}`))
	f.Fuzz(func(t *testing.T, event string, payload []byte) {
		facts := subject.Of(event, payload)
		stored := string(facts.Subject) + facts.Repository + facts.Action + facts.Before + facts.After
		if !utf8.ValidString(stored) || strings.Contains(stored, "\x00") || facts.Attempt < 0 || facts.ChangedAt < 0 {
			t.Fatalf("odd facts: %+v", facts)
		}
		if facts.Subject == "" {
			return
		}
		want.Equal(t, "the subject's repository", facts.Subject.Repository(), facts.Repository)
		owner, _, _ := strings.Cut(facts.Repository, "/")
		if strings.Contains(owner, ".") || strings.TrimSpace(string(facts.Subject)) != string(facts.Subject) {
			return // Parse takes such an owner for a host, and trims what was pasted
		}
		parsed, err := subject.Parse(string(facts.Subject))
		want.NoError(t, err)
		want.Equal(t, "the subject, typed back", parsed, facts.Subject)
	})
}
