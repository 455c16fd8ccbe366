// Package openapi judges requests, answers and webhook payloads against GitHub's
// own OpenAPI description, which .ci/run installs from npm. The file is 13 MB, so
// it is only indexed at first, and each part is parsed when a check needs it.
package openapi

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
)

// Description is GitHub's description of its REST API and its webhooks. It is safe for concurrent use.
type Description struct {
	routes     []route
	webhooks   map[string]string // JSON by name, such as "pull-request-opened"
	components map[string]string // JSON by reference, such as "#/components/schemas/issue"

	mu         sync.Mutex
	schemas    map[string]*openapi3.Schema    // by reference
	operations map[string]*openapi3.Operation // by JSON
}

// Load returns the description, which is read once in a process. It skips the test if the file is not installed.
func Load(tb testing.TB) *Description {
	tb.Helper()
	description, err := readOnce()
	if os.IsNotExist(err) {
		testdb.Skip(tb, "the npm package @octokit/openapi, which .ci/run installs")
	}
	if err != nil {
		tb.Fatal(err)
	}
	return description
}

// IsInstalled reports whether Load would find the file.
func IsInstalled() bool {
	_, err := readOnce()
	return !os.IsNotExist(err)
}

var readOnce = sync.OnceValues(func() (*Description, error) {
	tools := cmp.Or(os.Getenv("HOOKMEND_TOOLS"), "/opt/hookmend-tools")
	path := filepath.Join(tools, "npm/node_modules/@octokit/openapi/generated/api.github.com.json")
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	d := index(string(file))
	if len(d.routes) == 0 || len(d.webhooks) == 0 {
		return nil, fmt.Errorf("%s describes no routes or no webhooks", path)
	}
	return d, nil
})

// index finds where each route, webhook and component is in the document.
func index(document string) *Description {
	d := &Description{
		webhooks:   map[string]string{},
		components: map[string]string{},
		schemas:    map[string]*openapi3.Schema{},
		operations: map[string]*openapi3.Operation{},
	}
	for section, members := range gjson.Parse(document).ForEach {
		for name, member := range members.ForEach {
			switch section.Str {
			case "paths":
				d.routes = append(d.routes, newRoute(name.Str, member.Raw))
			case "x-webhooks":
				d.webhooks[name.Str] = member.Raw
			case "components":
				d.indexComponents(name.Str, member)
			}
		}
	}
	return d
}

func (d *Description) indexComponents(kind string, components gjson.Result) {
	if kind == "examples" {
		return
	}
	for name, component := range components.ForEach {
		d.components["#/components/"+kind+"/"+name.Str] = component.Raw
	}
}
