// Package launch runs the real hookmend binary for tests, benchmarks and the demo.
package launch

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Binary is a hookmend executable, with the variables that it is always given.
type Binary struct {
	Path string
	Env  []string
	// Folder is where it runs, if that is not the working directory.
	Folder string
}

// Build compiles hookmend into a folder. It must be called from inside the module.
func Build(folder string) (Binary, error) {
	path := filepath.Join(folder, "hookmend.exe") // any system runs that name, and Windows no other
	if output, err := exec.Command("go", "build", "-o", path, "github.com/hookmend/hookmend/cmd/hookmend").CombinedOutput(); err != nil {
		return Binary{}, fmt.Errorf("build hookmend, which needs a checkout: %w\n%s", err, output)
	}
	return Binary{Path: path}, nil
}

// With returns the binary with more variables, each NAME=VALUE.
func (b Binary) With(env ...string) Binary {
	b.Env = slices.Concat(b.Env, env)
	return b
}

// NoLogin is the variables that hide gh's login: its folder and the gh program, which would ask the keyring.
var NoLogin = []string{"GH_CONFIG_DIR=" + filepath.Join(os.DevNull, "gh"), "GH_PATH=" + filepath.Join(os.DevNull, "gh")}

// Command keeps the caller's own settings away, so that no real token, ledger or alert channel is ever used.
func (b Binary) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(b.Path, args...)
	cmd.Dir = b.Folder
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HOOKMEND_") || strings.HasPrefix(variable, "GH_") || strings.HasPrefix(variable, "GITHUB_")
	})
	cmd.Env = slices.Concat(cmd.Env, NoLogin, []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1"}, b.Env)
	return cmd
}

// Process is a hookmend that was started.
type Process struct {
	Stdout, Stderr Output
	// URL and AdminURL are set by Serve.
	URL, AdminURL string

	cmd   *exec.Cmd
	ended chan struct{}
}

// Start starts a command.
func (b Binary) Start(args ...string) (*Process, error) {
	p := &Process{cmd: b.Command(args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.Stdout, &p.Stderr
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // Wait gives the exit code
		close(p.ended)
	}()
	return p, nil
}

var listening = regexp.MustCompile(`(?s) listen=(\S+).* admin-listen=(\S+)\n`)

// Serve starts serve on a loopback address, whose port may be 0, and waits until it listens.
func (b Binary) Serve(address string, args ...string) (*Process, error) {
	return b.Listening("serve", address, args...)
}

// Listening is Serve for any command that has an inbox.
func (b Binary) Listening(command, address string, args ...string) (*Process, error) {
	p, err := b.Start(slices.Concat([]string{command}, args, []string{"--listen", address, "--admin-listen", "127.0.0.1:0"})...)
	for ; err == nil; time.Sleep(5 * time.Millisecond) {
		if m := listening.FindStringSubmatch(p.Stderr.String()); m != nil {
			p.URL, p.AdminURL = "http://"+m[1], "http://"+m[2]
		}
		if p.AdminURL != "" && p.answers() {
			return p, nil
		}
		if p.Ended() {
			err = errors.New(command + " did not start: " + p.Stderr.String())
		}
	}
	return nil, err
}

// answers reports whether the start is over. A process listens first, then records itself in the ledger, and only then answers.
func (p *Process) answers() bool {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(p.AdminURL + "/healthz")
	return err == nil && resp.Body.Close() == nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, which is -1 after a kill.
func (p *Process) Wait() int {
	<-p.ended
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends a signal, and returns the exit code.
func (p *Process) Stop(signal os.Signal) int {
	_ = p.cmd.Process.Signal(signal) // it may have ended
	return p.Wait()
}

// Kill ends the process as a crash would.
func (p *Process) Kill() { p.Stop(os.Kill) }

// Output is what a process has written so far.
type Output struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.written.String()
}
