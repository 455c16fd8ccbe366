package reconciler_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// One run asks GitHub to send again what the receiver missed, and waits to see it arrive.
func ExampleRun() {
	demo := startDemo()
	defer demo.stop()
	demo.delivered("push", 200)
	demo.delivered("issues.opened", 502)

	ctx := context.Background()
	store, err := ledger.Open(ctx, demo.ledgerPath) // or a postgres:// URL
	if err != nil {
		panic(err)
	}
	defer store.Close()
	// For github.com, use ghapi.DotCom. Calls are paced as the command's are.
	credentials, err := ghapi.Token(ghapi.Config{APIURL: demo.github.URL}, fakegithub.Token)
	if err != nil {
		panic(err)
	}

	options := reconciler.Defaults()
	options.Scope.Owners = []ghapi.Owner{{Account: "acme", Repository: "api"}}
	report, err := reconciler.Run(ctx, store, credentials, options)
	if err != nil {
		panic(err) // The run could not begin.
	}
	for _, hook := range report.Hooks {
		fmt.Printf("%s: %d requested, %d recovered, %d pending\n", hook.Hook.Name, hook.Requested, hook.Recovered, hook.Pending.Count)
	}
	fmt.Println("errors:", report.Err())
	// Output:
	// acme/api: 1 requested, 1 recovered, 0 pending
	// errors: <nil>
}

// jobQueue is a ReceiptSource. A real one would query the receiver's database.
type jobQueue struct{ guids []string }

func (q jobQueue) Held(_ context.Context, guids []string) ([]string, error) {
	var held []string
	for _, guid := range guids {
		if slices.Contains(q.guids, guid) {
			held = append(held, guid)
		}
	}
	return held, nil
}

func (jobQueue) String() string { return "the job queue" }

// A ReceiptSource finds the deliveries that the receiver answered with 200 and then lost.
func ExampleReceiptSource() {
	demo := startDemo()
	defer demo.stop()
	demo.delivered("issues.opened", 200) // This one never reached the queue.
	queue := jobQueue{guids: []string{demo.delivered("push", 200)}}
	store, credentials := demo.open()
	defer store.Close()

	options := reconciler.Defaults()
	options.Scope.Owners = []ghapi.Owner{{Account: "acme", Repository: "api"}}
	options.ReceiptSource = queue
	options.DryRun = true
	report, err := reconciler.Run(context.Background(), store, credentials, options)
	if err != nil {
		panic(err)
	}
	for _, hook := range report.Hooks {
		fmt.Println("receipts from", hook.Receipts)
		for _, entry := range hook.Due {
			fmt.Println("would request", entry.Name())
		}
	}
	// Output:
	// receipts from the job queue
	// would request issues.opened
}

// Survey says what a hook is still owed. It reads only the ledger, so it suits a status page.
func ExampleSurvey() {
	demo := startDemo()
	defer demo.stop()
	demo.receiver.Always(fakegithub.Down)
	demo.delivered("push", 502)
	store, credentials := demo.open()
	defer store.Close()

	ctx := context.Background()
	options := reconciler.Defaults()
	options.Scope.Owners = []ghapi.Owner{{Account: "acme", Repository: "api"}}
	_, err := reconciler.Run(ctx, store, credentials, options)
	if err != nil {
		panic(err)
	}

	hooks, err := store.Hooks(ctx)
	if err != nil {
		panic(err)
	}
	for _, hook := range hooks {
		standing, err := reconciler.Survey(ctx, store, hook, ledger.Now(), func(entry reconciler.Entry) {
			fmt.Println(entry.Name(), "is", entry.State)
		})
		if err != nil {
			panic(err)
		}
		fmt.Printf("%s: %d pending, %d gaps\n", hook.Name, standing.Pending.Count, standing.Gaps())
	}
	// Output:
	// push is waiting
	// acme/api: 1 pending, 0 gaps
}

// demoSetup is a fake GitHub on loopback, with one hook on acme/api and the receiver that it points at.
type demoSetup struct {
	github     *fakegithub.Server
	receiver   *fakegithub.Sink
	hook       *fakegithub.Hook
	ledgerPath string
}

func startDemo() demoSetup {
	folder, err := os.MkdirTemp("", "hookmend-example-")
	if err != nil {
		panic(err)
	}
	github := fakegithub.Start(time.Now)
	receiver := fakegithub.StartSink()
	return demoSetup{
		github:     github,
		receiver:   receiver,
		hook:       github.AddHook("acme/api", receiver.URL),
		ledgerPath: filepath.Join(folder, "ledger.db"),
	}
}

// delivered adds to GitHub's log a delivery that got this answer an hour ago, and returns its GUID.
func (d demoSetup) delivered(event string, status int) string {
	return d.hook.Seed(fakegithub.Event{Name: event, At: time.Now().Add(-time.Hour)}, status)
}

// open does what ExampleRun shows in full.
func (d demoSetup) open() (*ledger.Ledger, *ghapi.Credentials) {
	store, err := ledger.Open(context.Background(), d.ledgerPath)
	if err != nil {
		panic(err)
	}
	credentials, err := ghapi.Token(ghapi.Config{APIURL: d.github.URL}, fakegithub.Token)
	if err != nil {
		panic(err)
	}
	return store, credentials
}

func (d demoSetup) stop() {
	d.github.Close()
	d.receiver.Close()
	_ = os.RemoveAll(filepath.Dir(d.ledgerPath))
}
