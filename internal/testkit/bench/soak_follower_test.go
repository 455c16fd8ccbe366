package bench

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/launch"
)

// follower is events --follow on one replica. Whenever that ends, it is started again from the last cursor that it printed.
type follower struct {
	*soak
	reader  launch.Binary
	replica *replica

	mu      sync.Mutex
	process *launch.Process
	read    int // bytes of the process's output
	starts  int
	cursor  string
	guids   []string
}

func startFollower(s *soak, reader launch.Binary, r *replica) *follower {
	f := &follower{soak: s, reader: reader, replica: r, cursor: "0"}
	ctx, cancel := context.WithCancel(s.Context())
	var following sync.WaitGroup
	following.Go(func() { repeat(ctx, time.Second, f.readOrRestart) })
	s.Cleanup(func() {
		cancel()
		following.Wait()
		if f.process != nil {
			f.process.Kill()
		}
	})
	return f
}

func (f *follower) readOrRestart() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.process != nil {
		ended := f.process.Ended()
		f.readLines()
		if !ended {
			return
		}
	}
	process, err := f.reader.Start("events", "--follow", "--server", "http://"+f.replica.address, "--cursor", f.cursor, "--jq", `"\(.cursor) \(.guid)"`)
	if err != nil {
		f.Error(err)
	}
	f.process, f.read = process, 0
	f.starts++
}

func (f *follower) readLines() {
	for line := range strings.Lines(f.process.Stdout.String()[f.read:]) {
		whole, isWhole := strings.CutSuffix(line, "\n")
		if !isWhole {
			return
		}
		cursor, guid, _ := strings.Cut(whole, " ")
		f.cursor, f.guids = cursor, append(f.guids, guid)
		f.read += len(line)
	}
}

// check wants the follower to have printed exactly the ledger's events, in the ledger's order.
func (f *follower) check(wanted []string) {
	allowTimeFor(func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return len(f.guids) >= len(wanted)
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	same := 0
	for i := range min(len(wanted), len(f.guids)) {
		if f.guids[i] == wanted[i] {
			same++
		}
	}
	f.note("events --follow on %s printed %d events, and was started %d times", f.replica.name, len(f.guids), f.starts)
	f.require("lines from "+f.replica.name+" that differ from the ledger", "lines", float64(max(len(wanted), len(f.guids))-same), atMost(0))
}
