package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// These are the Go names that the docs and the comments of the Examples show, beyond those that the Examples use.
var _ = ghapi.Config{APIURL: ghapi.DotCom, Rate: 1, Reserve: ghapi.Off, Session: &ghapi.Session{}}

func TestTheReleasedExamplesCompileAndPass(t *testing.T) {
	// The Examples use the fake GitHub, so they must seem to lie inside this module.
	inside, err := filepath.Abs("released/example_test.go")
	want.NoError(t, err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {inside: filepath.Join(Previous.Extract(t), "reconciler/example_test.go")}})
	want.NoError(t, err)
	overlayFile, examples := filepath.Join(t.TempDir(), "overlay.json"), filepath.Join(t.TempDir(), "examples.exe")
	want.NoError(t, os.WriteFile(overlayFile, overlay, 0o600))

	output, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlayFile, "-o", examples, "./released").CombinedOutput()
	if err != nil {
		t.Fatalf("compile: %v\n%s", err, output)
	}
	output, _ = exec.Command(examples, "-test.v").CombinedOutput()
	want.Text(t, string(output), "PASS: ExampleRun", "PASS: ExampleReceiptSource", "PASS: ExampleSurvey")
}
