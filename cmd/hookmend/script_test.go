package main

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

type withDatabases struct{ *testing.M }

func (m withDatabases) Run() int { return testdb.Main(m.M) }

func TestMain(m *testing.M) { testscript.Main(withDatabases{m}, map[string]func(){"hookmend": main}) }

// TestScripts runs testdata/*.txtar. Each has a fake GitHub whose acme/api delivers to $SINK, and these commands:
//
//	exits CODE ARGS...            run hookmend, and want this exit code
//	seed N CODE AGE [EVENT]       log first attempts; $GUID is the last
//	emit EVENT [PAYLOAD]          really deliver one, from $OWNER's hook, and with $SAME_GUID, $REPOSITORY and $RESPONSE, if those are set
//	unlogged                      some hours ago, one event of each audited kind happened, and GitHub sent none of them
//	withhold PERMISSION           take a permission on acme/api away from every credential
//	hook OWNER URL                add a hook
//	sink up|down                  how the receiver answers
//	took N                        the receiver has taken N deliveries
//	sql DATABASE STATEMENT...     run SQL
//	serve ARGS...                 start serve at $SERVER and $ADMIN, and point every hook at it
//	until PATTERN ARGS...         run hookmend until its output matches
//	fetch URL                     GET it; the status and the body become stdout
//	keys                          write the App's key in two forms
//	scrub                         make the JSON on stdout the same in every run
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *want.Update,
		Setup: func(env *testscript.Env) error {
			s := newStage(t, filepath.Join(env.WorkDir, "ledger.db"))
			env.Values[stageKey{}] = s
			env.Vars = append(env.Vars, append(s.hookmend.Env, "SINK="+s.sink.URL, "TZ=Asia/Kolkata", "GORACE=atexit_sleep_ms=0",
				"XDG_STATE_HOME="+filepath.Join(env.WorkDir, "state"), "CLOSED=127.0.0.1:"+strconv.Itoa(testdb.FreePort()))...)
			env.Vars = append(env.Vars, launch.NoLogin...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": command(script.exits), "seed": command(script.seed), "emit": command(script.emit), "hook": command(script.hook),
			"sink": command(script.sink), "took": command(script.took), "sql": command(script.sql), "serve": command(script.serve),
			"until": command(script.until), "fetch": command(script.fetch), "keys": command(script.keys), "scrub": command(script.scrub),
			"unlogged": command(script.unlogged), "withhold": command(script.withhold), "push": command(script.push),
		},
	})
}

type stageKey struct{}

type script struct {
	*testscript.TestScript
	stage *stage
}

func command(run func(script, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		run(script{ts, ts.Value(stageKey{}).(*stage)}, args)
	}
}

func (s script) number(word string) int {
	n, err := strconv.Atoi(word)
	s.Check(err)
	return n
}

// exits also holds every script to keeping secrets out of its output.
func (s script) exits(args []string) {
	code := 0
	if failed, ok := errors.AsType[*exec.ExitError](s.Exec("hookmend", args[1:]...)); ok {
		code = failed.ExitCode()
	}
	if code != s.number(args[0]) {
		s.Fatalf("exit code %d", code)
	}
	for _, secret := range []string{"HUSH", fakegithub.Token, fakegithub.Secret} {
		if strings.Contains(s.ReadFile("stdout")+s.ReadFile("stderr"), secret) {
			s.Fatalf("a secret reached the output")
		}
	}
}

func (s script) seed(args []string) {
	age, err := time.ParseDuration(args[2])
	s.Check(err)
	for range s.number(args[0]) {
		s.Setenv("GUID", s.stage.hooks[0].Seed(fakegithub.Event{Name: strings.Join(args[3:], ""), At: time.Now().Add(-age)}, s.number(args[1])))
	}
}

// push COMMIT moves the branch main of acme/api, and delivers that to the first hook.
func (s script) push(args []string) {
	s.stage.hooks[0].Emit(s.stage.github.Repository("acme/api").Push("main", exampleCommit(s.number(args[0]))))
}

func (s script) emit(args []string) {
	for _, hook := range s.stage.hooks {
		if owner := s.Getenv("OWNER"); owner == "" || owner == hook.Owner.Name {
			s.Setenv("GUID", hook.Emit(fakegithub.Event{
				Name: args[0], Payload: strings.Join(args[1:], ""), GUID: s.Getenv("SAME_GUID"), Repository: s.Getenv("REPOSITORY"), Response: s.Getenv("RESPONSE"),
			}))
			return
		}
	}
	s.Fatalf("no such hook")
}

func (s script) unlogged([]string) {
	s.stage.backdate(4 * time.Hour)
	s.stage.hooks[0].Subscribe("*")
	s.stage.dropOneOfEachKind()
}

func (s script) withhold(args []string) {
	s.stage.github.Set(func(*fakegithub.Settings) {
		s.stage.hooks[0].Owner.Withheld = []fakegithub.Permission{fakegithub.Permission(args[0])}
	})
}

func (s script) hook(args []string) {
	s.stage.hooks = append(s.stage.hooks, s.stage.github.AddHook(args[0], args[1]))
}

func (s script) sink(args []string) {
	s.stage.sink.Always(map[string]fakegithub.Reply{"up": fakegithub.Take, "down": fakegithub.Down}[args[0]])
}

func (s script) took(args []string) {
	if got := s.stage.took(); got != s.number(args[0]) {
		s.Fatalf("the receiver took %d", got)
	}
}

func (s script) sql(args []string) { testdb.Exec(s.stage, s.MkAbs(args[0]), args[1:]...) }

func (s script) serve(args []string) {
	serve := s.stage.serve("127.0.0.1:0", args...)
	s.Defer(serve.Kill)
	s.Setenv("SERVER", serve.URL)
	s.Setenv("ADMIN", serve.AdminURL)
}

func (s script) until(args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if s.Check(s.Exec("hookmend", args[1:]...)); regexp.MustCompile(args[0]).MatchString(s.ReadFile("stdout")) {
			return
		}
	}
	s.Fatalf("no match")
}

func (s script) fetch(args []string) {
	code, body := get(s.stage, args[0], s.Getenv("BEARER"))
	fmt.Fprintln(s.Stdout(), code, body)
}

func (s script) keys([]string) {
	pkcs8, err := x509.MarshalPKCS8PrivateKey(fakegithub.AppKey())
	s.Check(err)
	for name, key := range map[string][]byte{"pkcs1.pem": fakegithub.AppKeyPEM(), "pkcs8.pem": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8})} {
		s.Check(os.WriteFile(s.MkAbs(name), bytes.ReplaceAll(key, []byte("\n"), []byte("\r\n")), 0o600))
	}
}

var unsteady = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`), "RFC3339"},
	{regexp.MustCompile(`127\.0\.0\.1:\d+`), "HOST"},
	{regexp.MustCompile(`blind-1-\d+`), "blind-1-START"},
	{regexp.MustCompile(`no pass read 23h59m of`), "no pass read 1d of"}, // A blind gap is shorter by the time between two commands.
	{regexp.MustCompile(`("(?:\w+_ms|\w+_seconds|calls)": )\d+`), "${1}0"},
	{regexp.MustCompile(`("(?:token|event_id|version|go|platform)": )".*"`), `${1}"TEXT"`},
}

func (s script) scrub([]string) {
	var out bytes.Buffer
	s.Check(json.Indent(&out, []byte(shorten(gjson.Parse(s.ReadFile("stdout")))), "", "  "))
	steady := strings.ReplaceAll(out.String(), s.Getenv("WORK"), "FOLDER")
	for _, u := range unsteady {
		steady = u.pattern.ReplaceAllString(steady, u.with)
	}
	fmt.Fprintln(s.Stdout(), steady)
}

// shorten keeps the first two items of each array.
func shorten(value gjson.Result) string {
	var parts []string
	switch {
	case value.IsArray():
		for _, item := range value.Array()[:min(len(value.Array()), 2)] {
			parts = append(parts, shorten(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case value.IsObject():
		for key, item := range value.ForEach {
			parts = append(parts, key.Raw+":"+shorten(item))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	return value.Raw
}
