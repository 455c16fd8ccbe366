package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/hookmend/hookmend/internal/want"
)

func TestTheDemoRecoversItsOutage(t *testing.T) {
	page := filepath.Join(t.TempDir(), "status.html")
	output, err := exec.Command("go", "run", ".", "--html", page).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	failed := regexp.MustCompile(`(\d+) deliveries fail`).FindSubmatch(output)[1]
	want.Text(t, string(output), "\n"+string(failed)+" recovered, 0 pending;", "\n0 recovered, 0 pending;", "2 hooks: 2 ok.")
	html, err := os.ReadFile(page)
	want.NoError(t, err)
	want.Text(t, string(html), "failed to connect to host")
}
