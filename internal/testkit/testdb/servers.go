package testdb

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Server is a database server that this process started.
type Server struct {
	folder  string
	port    int
	command []string
	url     string // of its first database
	kill    os.Signal
	process *exec.Cmd
}

// FreePort returns a loopback port that nothing listens on.
func FreePort() int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// newServer makes a folder, lets describe fill in the server and say how to set it up, and starts it.
func newServer(describe func(*Server) (setup []string, err error)) (*Server, error) {
	folder, err := os.MkdirTemp("", "hookmend-db-")
	if err != nil {
		return nil, err
	}
	s := &Server{folder: folder, port: FreePort(), kill: os.Kill}
	running.Lock()
	running.servers = append(running.servers, s)
	running.Unlock()
	setup, err := describe(s)
	if err = errors.Join(err, disown(folder)); err != nil {
		return nil, err
	}
	if setup != nil {
		if output, err := s.program(setup).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", setup[0], err, output)
		}
	}
	return s, s.Start()
}

func (s *Server) program(command []string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.folder, unprivileged()
	return cmd
}

// Start starts the server, again if it was killed, and waits until it answers.
func (s *Server) Start() error {
	log, err := os.Create(filepath.Join(s.folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	s.process = s.program(s.command)
	s.process.Stdout, s.process.Stderr = log, log
	if err := s.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if err = execute(s.url, "SELECT 1"); err == nil {
			return nil
		}
	}
	output, _ := os.ReadFile(log.Name())
	return fmt.Errorf("%s did not start: %w\n%s", s.command[0], err, output)
}

// Kill stops the server as a crash would, with no checkpoint.
func (s *Server) Kill() {
	if s.process != nil && s.process.Process != nil {
		_ = s.process.Process.Signal(s.kill)
		_ = s.process.Wait()
		s.process = nil
	}
}

// Database creates a database, and returns its URL.
func (s *Server) Database(tb testing.TB) string {
	tb.Helper()
	return s.createDatabase(tb, "")
}

// copyOf copies a database of PostgreSQL, and returns the copy's URL.
func (s *Server) copyOf(tb testing.TB, template string) string {
	tb.Helper()
	return s.createDatabase(tb, " TEMPLATE "+template)
}

func (s *Server) createDatabase(tb testing.TB, options string) string {
	tb.Helper()
	name := "test" + strconv.FormatInt(databases.Add(1), 10)
	Exec(tb, s.url, "CREATE DATABASE "+name+options)
	return s.url[:strings.LastIndex(s.url, "/")+1] + name
}

func describeMariaDB(s *Server) ([]string, error) {
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.folder, "data"), "--innodb-log-file-size=4M", "--tmpdir=" + s.folder}
	s.url = fmt.Sprintf("mysql://root@127.0.0.1:%d/mysql", s.port)
	s.command = slices.Concat([]string{find("mariadbd")}, common, []string{"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.port), "--socket=socket"})
	return slices.Concat([]string{find("mariadb-install-db")}, common, []string{"--auth-root-authentication-method=normal", "--skip-test-db"}), nil
}

func startPostgres(settings ...string) (*Server, error) {
	return newServer(func(s *Server) ([]string, error) { return describePostgres(s, settings...), nil })
}

func describePostgres(s *Server, settings ...string) (setup []string) {
	s.url, s.kill = fmt.Sprintf("postgres://hookmend@127.0.0.1:%d/postgres", s.port), syscall.SIGQUIT
	s.command = append([]string{find("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-k", "", "-N", "300"}, settings...)
	return []string{find("initdb"), "-D", "data", "-U", "hookmend", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}
}

var (
	postgres = sync.OnceValues(func() (*Server, error) { return startPostgres("-F", "-c", "full_page_writes=off") }) // no fsync

	mariaDB = sync.OnceValues(func() (*Server, error) { return newServer(describeMariaDB) })

	pgBouncer = sync.OnceValues(func() (*Server, error) {
		behind, err := postgres()
		if err != nil {
			return nil, err
		}
		return newServer(func(s *Server) ([]string, error) {
			s.url, s.command = fmt.Sprintf("postgres://hookmend@127.0.0.1:%d/postgres", s.port), []string{find("pgbouncer"), "pgbouncer.ini"}
			// Two connections, used in turn and wiped each time, expose any reliance on a session.
			//nolint:gosec // the server may run as another user
			return nil, os.WriteFile(filepath.Join(s.folder, "pgbouncer.ini"), fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d user=hookmend
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
server_reset_query_always = 1
`, behind.port, s.port), 0o644)
		})
	})
)

func started(tb testing.TB, start func() (*Server, error), programs ...string) *Server {
	tb.Helper()
	for _, program := range programs {
		Need(tb, program)
	}
	server, err := start()
	if err != nil {
		tb.Fatal(err)
	}
	return server
}

// Postgres returns the URL of a new database on a server that the package's tests share.
func Postgres(tb testing.TB) string { return started(tb, postgres, "postgres").Database(tb) }

// Standby starts a read-only replica of the server that Postgres uses, as it is now, and returns its HOST:PORT.
func Standby(tb testing.TB) string {
	primary := started(tb, postgres, "postgres")
	standby := started(tb, func() (*Server, error) {
		return newServer(func(s *Server) ([]string, error) {
			describePostgres(s, "-F")
			return []string{find("pg_basebackup"), "-d", primary.url, "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"}, nil
		})
	}, "pg_basebackup")
	tb.Cleanup(standby.Kill)
	return "127.0.0.1:" + strconv.Itoa(standby.port)
}

// PgBouncer is Postgres through PgBouncer in transaction mode.
func PgBouncer(tb testing.TB) string {
	return started(tb, pgBouncer, "postgres", "pgbouncer").Database(tb)
}

// MariaDB returns the URL of a new database on a server that the package's tests share.
func MariaDB(tb testing.TB) string { return started(tb, mariaDB, "mariadbd").Database(tb) }

// DurablePostgres starts a server of the caller's own, with PostgreSQL's default settings, to measure or to kill.
func DurablePostgres(tb testing.TB) *Server {
	return started(tb, func() (*Server, error) { return startPostgres() }, "postgres")
}
