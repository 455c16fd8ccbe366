package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

type variables map[string]string

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "hookmend.yaml")
	want.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// sourcesOf returns the sources of a reconcile command line.
func sourcesOf(t *testing.T, path string, env variables, args ...string) (config.Sources, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.LedgerFlag(flags)
	config.ReceiverFlags(flags)
	want.NoError(t, flags.Parse(args))
	file, err := config.Load(path)
	return config.Sources{Flags: flags, File: file, Getenv: func(name string) string { return env[name] }}, err
}

func receiversOf(t *testing.T, content string, env variables, args ...string) (config.Receivers, error) {
	sources, err := sourcesOf(t, writeFile(t, content), env, args...)
	if err != nil {
		return nil, err
	}
	receivers, err := sources.Receivers(config.ForReconcile, nil)
	if err == nil && sources.File.HasInbox() {
		_, err = sources.Serve(config.ForRun)
	}
	return receivers, err
}

func TestAFileAsPeopleSaveItGivesTheSameReceiver(t *testing.T) {
	const clean = "receivers:\n  ci:\n    repo: acme/api\n    event: [push, issues]\n    newest-first: true\n    hook: 7\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want.NoError(t, err)
	for name, content := range map[string]string{
		"clean":                 clean,
		"a byte-order mark":     "\ufeff" + clean,
		"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":                utf16,
		"Latin-1 in a comment":  "# caf\xe9\n" + clean,
		"document markers":      "---\n" + clean + "---\n",
		"JSON":                  `{"receivers": {"ci": {"repo": ["acme/api"], "event": "push,issues", "newest-first": true, "hook": "7"}}}`,
		"yes, and a block list": "receivers:\n  ci:\n    repo: https://github.com/acme/api\n    event:\n    - push\n    - Issues\n    newest-first: Yes\n    hook: [7]",
		"a value on each line":  "receivers:\n  ci:\n    repo: acme/api\n    event: |\n      push\n\n      issues\n    newest-first: true\n    hook: 7\n",
		"no-break spaces":       strings.ReplaceAll(clean, "  ", "\u00a0\u00a0"),
		"an anchor":             "defaults: &d\n  event: [push, issues]\nreceivers:\n  ci:\n    <<: *d\n    repo: acme/api\n    newest-first: true\n    hook: 7\n",
	} {
		t.Run(name, func(t *testing.T) {
			receivers, err := receiversOf(t, content, nil)
			want.NoError(t, err)
			options := receivers[0].Options
			want.Equal(t, "name and repository", []string{receivers[0].Name(), options.Scope.Owners[0].String()}, []string{"ci", "acme/api"})
			want.Equal(t, "filter", options.Filter, ledger.Filter{Events: []string{"push", "issues"}})
			want.Equal(t, "hooks", options.Scope.HookIDs, []int64{7})
			want.Equal(t, "newest first", options.NewestFirst, true)
		})
	}
}

func TestAMistakeNamesItsLineAndNoSecret(t *testing.T) {
	const start = "receivers:\n  ci:\n    repo: acme/api\n"
	for content, message := range map[string]string{
		start + "    max_age: 1h":                                `:4: unknown key "max_age"; the nearest valid key is "max-age"`,
		"receiver: {}":                                           `:1: unknown key "receiver"; the nearest valid key is "receivers"`,
		"repo: acme/api":                                         ":1: repo is a key of a receiver",
		start + "    ghp_HUSH0123456789:":                        ":4: unknown key on this line",
		start + "  ci:\n    repo: acme/web":                      ":4: ci is repeated; it is first on line 2",
		start + "    repo: acme/web":                             ":4: repo is repeated",
		start + "    every: 5":                                   ":4: every: write a length of time",
		start + "    limit: HUSH":                                ":4: limit: write a whole number",
		start + "    newest-first: HUSH":                         ":4: newest-first: write true or false",
		start + "    token: [HUSH]":                              ":4: token takes one value",
		start + "    max-age: {push: 1h}":                        ":4: max-age takes one value or a list",
		start + "    max-age: soon":                              ":4: max-age: \"soon\": write DURATION",
		start + "    event:":                                     ":4: event has no value",
		start + "    since: 1h":                                  ":4: since is for one run",
		start + "    token: ${UNSET}":                            ":4: token: the variable UNSET is not set",
		start + "    token: ${HUSH":                              ":4: token: write a variable as ${NAME}",
		start + "    token: $HUSH":                               ":4: token: write a variable as ${NAME}",
		start + "    token: $(HUSH)":                             ":4: token: write a variable as ${NAME}",
		"ledger: $HUSH/ledger.db":                                ":1: ledger: write a variable as ${NAME}",
		start + "   token: HUSH\n    every: 5m":                  ":4: this is not valid YAML",
		start + "    event: [push,\n      issues]\n    - HUSH\n": ":6: this is not valid YAML",
		start + "    token: *HUSH":                               ":4: this is not valid YAML",
		start + "    token: !HUSH x":                             ":4: token: put quotation marks",
		start + "    event: [${EVENT}]":                          ":4: inside [ ] or { }, put quotation marks",
		start + "\tevery: 5m":                                    ":4: this line is indented with a tab",
		start + "    alert-slack-url: HUSH":                      ":4: alert-slack-url: write a whole URL",
		start + "    receipts: oracle://u:HUSH@h/d":              ":4: receipts:",
		start + "    app-id: 7":                                  ":4: app-id: a credential comes whole from one place",
		start + "    org-repos: acme":                            ":2: receiver ci: --org-repos and --installed-repos need --hook-url",
		start + "---\nserve:":                                    "a second document begins here",
		"receivers:\n  - ci":                                     ":2: receivers takes lines of the form KEY: VALUE",
		"receivers:\n  a b:\n    repo: acme/api":                 ":2: a name in receivers has up to 63",
		start + "destinations:\n  bot:\n    event: push":         ":5: destination bot: it needs a url",
		start + "destinations:\n  bot:\n    url: bot/?key=HUSH":  ":6: url: write a whole URL",
		start + "serve:\n  listen: 8080":                         ":5: listen: write HOST:PORT",
		start + "serve:\n  webhook-secrets: HUSH":                `the nearest valid key is "webhook-secret"`,
		"defaults: &d\n  <<: *d":                                 "is too large once",
		"# nothing":                                              "the file is empty",
		start + "#" + strings.Repeat("x", 1<<20):                 "larger than 1 MB",
		"defaults:\n  every: 5m\nserve:\n  webhook-secret: HUSH": "has no receivers",
	} {
		_, err := receiversOf(t, content, nil)
		want.Error(t, err, message)
		want.NoText(t, err.Error(), "HUSH")
		want.Equal(t, "a usage error: "+message, usage.Is(err), true)
	}
}

func TestTheOrderOfPrecedence(t *testing.T) {
	const content = `
defaults: {grace: 3m, backoff: 3m, down-after: 3m, skip-event: push}
receivers:
  ci: {repo: acme/api, grace: 2m, backoff: 2m, skip-event: []}`
	env := variables{
		"HOOKMEND_GRACE": "4m", "HOOKMEND_BACKOFF": "4m", "HOOKMEND_DOWN_AFTER": "4m", "HOOKMEND_TIMEOUT": "4m",
		"HOOKMEND_REPO": "acme/other", "HOOKMEND_HOOK": "9", "HOOKMEND_RECEIPTS": "none",
	}
	receivers, err := receiversOf(t, content, env, "--grace", "1m")
	want.NoError(t, err)
	o := receivers[0].Options
	want.Equal(t, "flag, own key, defaults, variable, built in", []time.Duration{o.Grace, o.Backoff, o.DownAfter, o.Timeout, o.ConfirmTimeout},
		[]time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, reconciler.Defaults().ConfirmTimeout})
	want.Equal(t, "an empty list over defaults", o.Filter.SkipEvents, nil)
	want.Equal(t, "owners and hooks", []int{len(o.Scope.Owners), len(o.Scope.HookIDs)}, []int{1, 0})
	want.Equal(t, "receipts", o.Receipts, reconciler.AutoReceipts)
	want.Equal(t, "by hand", o.Receiver.ByHand, false)
}

func TestOnlyAFlagForHooksFiltersWindowOrReceiptsMakesARunByHand(t *testing.T) {
	const content = "receivers:\n  ci: {repo: acme/api, alert-slack-url: 'https://slack.example.com/${SLACK}'}"
	for flags, byHand := range map[string]bool{
		"--event=push": true, "--window=1h": true, "--receipts=none": true, "--since=1h": true, "--hook=7": true, "--final-status=403": true,
		"--retry-now": false, "--limit=5": false, "--rate=2": false,
	} {
		receivers, err := receiversOf(t, content, variables{"SLACK": "x"}, flags)
		want.NoError(t, err)
		want.Equal(t, flags, receivers[0].Options.Receiver.ByHand, byHand)
		_, err = receiversOf(t, content, nil, flags)
		want.Equal(t, flags+" runs without the alert channel's variable", err == nil, byHand)
	}
}

func TestVariablesStayTextAndPathsAreBesideTheFile(t *testing.T) {
	path := writeFile(t, `
ledger: state/ledger.db
serve:
  webhook-secret: ["${SECRET}", "a$$b$c$${SECRET}"]
receivers:
  ci: {repo: acme/api, receipts: "file:./app.db", metrics-file: m.prom}`)
	sources, err := sourcesOf(t, path, variables{"SECRET": "x: [y, ${Z}] # $$", "HOOKMEND_LEDGER": "other.db"})
	want.NoError(t, err)
	serve, err := sources.Serve(config.ForRun)
	want.NoError(t, err)
	want.Equal(t, "secrets", serve.Secrets, []string{"x: [y, ${Z}] # $$", "a$b$c${SECRET}"})

	folder := filepath.Dir(path)
	location, err := sources.Ledger()
	want.NoError(t, err)
	receivers, err := sources.Receivers(config.ForReconcile, nil)
	want.NoError(t, err)
	want.Equal(t, "ledger", location, filepath.Join(folder, "state", "ledger.db"))
	want.Equal(t, "metrics file", receivers[0].Watchers.MetricsFile, filepath.Join(folder, "m.prom"))
	want.Text(t, receivers[0].Receipts.Location, filepath.Join(folder, "app.db"))
	for _, protected := range []string{path, location, filepath.Join(folder, "app.db")} {
		want.Error(t, sources.CheckOutputFile("html", protected), "would overwrite")
	}
}

func TestAPathMayStartAtHome(t *testing.T) {
	path := writeFile(t, "ledger: ~/ledger.db\nreceivers:\n  ci: {repo: acme/api, metrics-file: ~/m.prom}")
	home := t.TempDir()
	sources, err := sourcesOf(t, path, variables{"HOME": home})
	want.NoError(t, err)
	location, err := sources.Ledger()
	want.NoError(t, err)
	receivers, err := sources.Receivers(config.ForReconcile, nil)
	want.NoError(t, err)
	want.Equal(t, "ledger", location, filepath.Join(home, "ledger.db"))
	want.Equal(t, "metrics file", receivers[0].Watchers.MetricsFile, filepath.Join(home, "m.prom"))
}

func TestAVariableWithAValueOnEachLineGivesThemAll(t *testing.T) {
	receivers, err := receiversOf(t, "receivers:\n  ci:\n    repo: ${REPOS}", variables{"REPOS": "acme/api\r\nacme/web"})
	want.NoError(t, err)
	want.Equal(t, "repositories", len(receivers[0].Options.Scope.Owners), 2)
}

func TestRunDoesNotSendWhenAVariableAsksForADryRun(t *testing.T) {
	path := writeFile(t, "receivers:\n  ci: {repo: acme/api}")
	sources, err := sourcesOf(t, path, variables{"HOOKMEND_DRY_RUN": "true"})
	want.NoError(t, err)
	_, err = sources.Receivers(config.ForRun, nil)
	want.Error(t, err, "HOOKMEND_DRY_RUN", "run has no dry run")
}

func TestOneRunIgnoresTheVariableForAListenerThatItDoesNotOpen(t *testing.T) {
	const content = "receivers:\n  ci: {repo: acme/api}"
	env := variables{"HOOKMEND_ADMIN_LISTEN": "9090"}
	_, err := receiversOf(t, content, env)
	want.NoError(t, err)
	_, err = receiversOf(t, content, env, "--every=1m")
	want.Error(t, err, "admin-listen")
}

func TestTheExampleIsValid(t *testing.T) {
	env := variables{
		"LEDGER_URL": "postgres://db.internal/hookmend", "DEPLOY_DATABASE_URL": "postgres://db.internal/deploy",
		"ONCALL_SLACK_URL": "https://slack.example.com/oncall", "CI_SLACK_URL": "https://slack.example.com/ci",
		"DEPLOY_PAGERDUTY_KEY": "key", "BOT_TOKEN": "token", "WEBHOOK_SECRET": "secret",
		"BOT_SECRET": "secret", "PARTNER_SECRET": "whsec_c2VjcmV0", "PARTNER_TOKEN": "token",
	}
	sources, err := sourcesOf(t, "../../deploy/hookmend.example.yaml", env)
	want.NoError(t, err)
	receivers, err := sources.Receivers(config.ForRun, nil)
	want.NoError(t, err)
	var channels []string
	for _, receiver := range receivers {
		channels = append(channels, receiver.Watchers.Channels.SlackURL)
	}
	want.Equal(t, "channels", channels, []string{env["CI_SLACK_URL"], env["ONCALL_SLACK_URL"], env["ONCALL_SLACK_URL"]})
	credentials, err := receivers[2].GitHub.Credentials(&ghapi.Session{}, nil)
	want.NoError(t, err)
	want.Equal(t, "the App of the receiver with a token", credentials.AppID(), 0)
	serve, err := sources.Serve(config.ForRun)
	want.NoError(t, err)
	want.Equal(t, "the destination's events", serve.Destinations[0].Filter.Events, []string{"issue_comment.created"})
}

func TestASmallFileCannotBeMultipliedIntoAHugeOne(t *testing.T) {
	list := func(item string, times int) string { return "[" + strings.Repeat(item+",", times) + "]" }
	receivers := func(settings string, count int) (lines string) {
		for i := range count {
			lines += fmt.Sprintf("  r%d: %s\n", i, settings)
		}
		return "receivers:\n" + lines
	}
	long := strings.Repeat("x", 200_000)
	for name, content := range map[string]string{
		"aliases of a long value": "defaults:\n  token: &a " + long + "\n  event: " + list("*a", 100),
		"aliases of a long key":   "destinations:\n  d:\n    headers: &a\n      ? " + long + "\n      : v\n  e:\n    headers: {<<: " + list("*a", 100) + "}",
		"merges of empty maps":    "serve: &a {}\ndefaults: &b {<<: " + list("*a", 1000) + "}\nreceivers: {<<: " + list("*b", 1000) + "}",
		"merges of nothing":       "defaults: &b {<<: " + list("~", 1000) + "}\nreceivers: {<<: " + list("*b", 1000) + "}",
		"aliases of many commas":  "defaults:\n  token: &a '" + strings.Repeat("a,", 10_000) + "'\n  event: " + list("*a", 100),
		"long defaults":           "defaults:\n  event: " + long + "\n" + receivers("{}", 100),
		"many receivers":          receivers("", 10_000),
	} {
		_, err := config.Load(writeFile(t, content))
		if !usage.Is(err) || !strings.Contains(err.Error(), "is too large once") {
			t.Errorf("%s: got %.200v", name, err)
		}
	}
	_, err := config.Load(writeFile(t, "defaults: &key\n  app-id: 7\n  private-key: "+long[:2000]+"\n"+receivers("{<<: *key, repo: acme/api}", 1000)))
	want.NoError(t, err)
}
