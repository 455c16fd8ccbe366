package main

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// TestDocsShowRealOutput plays each page that has a scenario from top to bottom. With -update it rewrites the output that differs.
//
//	```console              each "$ hookmend" line is run; "$ echo $?" must follow one that does not exit 0
//	```yaml                 is saved under the name in its first line, such as "# hookmend.yaml"
//	```text alert           is the last message that the alert channel got
//	<!-- stage: CUE -->     runs that step of the page's scenario
func TestDocsShowRealOutput(t *testing.T) {
	t.Parallel()
	for _, page := range docPages(t) {
		scenario, staged := docScenarios[page.name]
		if !staged {
			if slices.ContainsFunc(page.parts, func(part docPart) bool { return part.language == "console" }) {
				t.Errorf("%s has a console block that nothing runs: add the page to docScenarios", page.name)
			}
			continue
		}
		t.Run(strings.TrimSuffix(path.Base(page.name), ".md"), func(t *testing.T) {
			t.Parallel()
			s := newDocStage(t)
			s.play(page, scenario(s))
		})
	}
}

var stageCue = regexp.MustCompile(`^<!-- stage: (.*) -->$`)

func (s *docStage) play(page docPage, steps cues) {
	for i, part := range page.parts {
		switch {
		case part.language == "console":
			page.parts[i].lines = s.playConsole(part.lines)
		case part.language == "yaml":
			s.saveFile(part.lines)
		case part.language == "text alert":
			page.parts[i].lines = s.keepIfAlike(part.lines, s.lastAlert())
		case !part.fenced && stageCue.MatchString(part.lines[0]):
			cue := stageCue.FindStringSubmatch(part.lines[0])[1]
			if steps[cue] == nil {
				s.Fatalf("the scenario has no step %q", cue)
			}
			steps[cue]()
		}
	}
	want.File(s, filepath.Join(repositoryRoot, page.name), page.String())
}

func (s *docStage) saveFile(lines []string) {
	name, named := strings.CutPrefix(lines[0], "# ")
	if !named || !strings.HasSuffix(name, ".yaml") {
		s.Fatalf("a yaml block starts with %q, and not with its file's name", lines[0])
	}
	want.NoError(s, os.WriteFile(filepath.Join(s.folder, name), []byte(s.toLoopback(strings.Join(lines, "\n"))), 0o600))
}

// playConsole returns the block with the output that its commands really have.
func (s *docStage) playConsole(lines []string) (played []string) {
	code := 0
	for len(lines) > 0 {
		command, end := lines[0], 1
		for end < len(lines) && !strings.HasPrefix(lines[end], "$ ") {
			end++
		}
		var output string
		switch {
		case command == "$ echo $?":
			output = strconv.Itoa(code)
		case strings.HasPrefix(command, "$ hookmend "), strings.HasPrefix(command, "$ git push -q && hookmend "):
			before, line, _ := strings.Cut(command, "hookmend ")
			if strings.Contains(before, "git push") {
				git(s.T, s.folder, "push -q")
			}
			output, code = s.execute(line)
			if code != 0 && (end == len(lines) || lines[end] != "$ echo $?") {
				s.Errorf("%s exits %d, and the page does not show that:\n%s", command, code, output)
			}
		default:
			s.Fatalf("cannot run %q", command)
		}
		played = slices.Concat(played, []string{command}, s.keepIfAlike(lines[1:end], output))
		lines = lines[end:]
	}
	return played
}

var (
	shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	// progressLine matches what reconcile logs only where there is no terminal. A terminal gets a bar, which is wiped at the end.
	progressLine = regexp.MustCompile(`(?m)^time=\S+ level=INFO .*\n`)
	// startedUp matches all that a command which keeps running prints until it is ready.
	startedUp = regexp.MustCompile(`(?s)^.*?(?: admin-listen=\S+|Ctrl-C stops it\.)\n`)
)

// execute returns what a terminal would show. A command that keeps running is left to run until the test ends.
func (s *docStage) execute(line string) (output string, code int) {
	var args []string
	for _, word := range shellWord.FindAllString(s.toLoopback(line), -1) {
		args = append(args, strings.Trim(word, `'"`))
	}
	var terminal launch.Output
	cmd := s.hookmend.Command(args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.folder, &terminal, &terminal
	ended := s.startCommand(cmd)
	if !slices.Contains([]string{"run", "serve", "console", "listen"}, args[0]) {
		<-ended
		output = terminal.String()
		if args[0] == "reconcile" {
			output = progressLine.ReplaceAllString(output, "")
		}
		return output, cmd.ProcessState.ExitCode()
	}
	want.Eventually(s, "hookmend "+line, func() bool {
		select {
		case <-ended:
			s.Fatalf("hookmend %s ended:\n%s", line, &terminal)
		default:
		}
		output = startedUp.FindString(terminal.String())
		return output != ""
	})
	s.noteListeners(output)
	if args[0] == "listen" {
		s.github.Announce(s.heardByListen...)
		want.Eventually(s, "the events", func() bool { return strings.Count(terminal.String(), " 200 OK\n") >= len(s.heardByListen) })
		return terminal.String(), 0
	}
	return output, 0
}

// startCommand returns a channel that is closed when the process has ended.
func (s *docStage) startCommand(cmd *exec.Cmd) <-chan struct{} {
	want.NoError(s, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the caller reads the exit code
		close(ended)
	}()
	s.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-ended
	})
	return ended
}

var (
	// timeOrSpan matches a time, or a length of time such as 2d23h or 7 ms.
	timeOrSpan = regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d[ T][\d:.]+|^\d\d:\d\d:\d\d|\b(?:[\d.]+(?:d|h|ms|m|s| ms))+\b`)
	padding    = regexp.MustCompile(` {2,}`)
)

// keepIfAlike returns what the page shows, unless the real output differs by more than its times. So -update leaves most of a page alone.
func (s *docStage) keepIfAlike(shown []string, output string) []string {
	got := splitLines(s.toExample(output))
	withoutTimes := func(line string) string {
		return padding.ReplaceAllString(timeOrSpan.ReplaceAllString(line, "TIME"), "  ")
	}
	if slices.EqualFunc(shown, got, func(a, b string) bool { return withoutTimes(a) == withoutTimes(b) }) {
		return shown
	}
	return got
}
