// Package examples reads the payloads that octokit publishes as the npm package @octokit/webhooks-examples, which .ci/run installs.
package examples

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// DotCom is the host whose examples are the newest.
const DotCom = "api.github.com"

// Example is one payload, without white space, as GitHub sends it.
type Example struct {
	Event string
	Body  []byte
}

func folder() string {
	return filepath.Join(cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools"), "npm/node_modules/@octokit/webhooks-examples")
}

// Hosts names github.com and the versions of Enterprise Server that have examples. It skips the test if the package is missing.
func Hosts(tb testing.TB) (hosts []string) {
	files, err := filepath.Glob(filepath.Join(folder(), "*/index.json"))
	want.NoError(tb, err)
	if len(files) == 0 {
		testdb.Skip(tb, "the npm package @octokit/webhooks-examples, which .ci/run installs")
	}
	for _, file := range files {
		hosts = append(hosts, filepath.Base(filepath.Dir(file)))
	}
	return hosts
}

// Of returns a host's examples, by event.
func Of(tb testing.TB, host string) (all []Example) {
	Hosts(tb)
	content, err := os.ReadFile(filepath.Join(folder(), host, "index.json"))
	want.NoError(tb, err)
	var events []struct {
		Name     string            `json:"name"`
		Payloads []json.RawMessage `json:"examples"`
	}
	want.NoError(tb, json.Unmarshal(content, &events))
	for _, event := range events {
		for _, payload := range event.Payloads {
			var body bytes.Buffer
			want.NoError(tb, json.Compact(&body, payload))
			all = append(all, Example{Event: event.Name, Body: body.Bytes()})
		}
	}
	return all
}
