// Command river is the peer in the forwarding benchmarks: the job queue River, posting each job's body to a URL.
// It is a module of its own, so that hookmend does not depend on it.
//
//	river DATABASE migrate
//	river DATABASE work URL WORKERS
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type post struct {
	Body string `json:"body"`
}

func (post) Kind() string { return "post" }

type poster struct {
	river.WorkerDefaults[post]
	client *http.Client
	url    string
}

func (p *poster) Work(ctx context.Context, job *river.Job[post]) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, strings.NewReader(job.Args.Body))
	if err != nil {
		return err
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("answered %s", resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, database, command string, args []string) error {
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return err
	}
	driver := riverpgxv5.New(pool)
	if command == "migrate" {
		migrator, err := rivermigrate.New(driver, nil)
		if err != nil {
			return err
		}
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		return err
	}
	inFlight, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, &poster{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: inFlight}}, url: args[0]})
	client, err := river.NewClient(driver, &river.Config{
		Workers:       workers,
		Queues:        map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: inFlight}},
		FetchCooldown: time.Millisecond,
	})
	if err != nil {
		return err
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-client.Stopped()
	return nil
}
