// Package testdb starts throwaway database servers for tests. Each runs from
// the programs on PATH, in a temporary directory, on a free loopback port.
//
// A package that uses it needs
//
//	func TestMain(m *testing.M) { testdb.Main(m) }
package testdb

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 20 * time.Second
)

// running holds what Main has to stop.
var running struct {
	sync.Mutex
	servers []*Server
}

// Main runs the tests, then stops every server and removes its files.
func Main(m *testing.M) {
	code := m.Run()
	running.Lock()
	for _, s := range running.servers {
		s.Close()
	}
	os.Exit(code)
}

// skipUnlessChosen lets a run on another version of one server leave out the
// other servers: MCPGUARD_ENGINES, if set, lists those to test, with commas.
func skipUnlessChosen(tb testing.TB, engine string) {
	tb.Helper()
	if chosen := os.Getenv("MCPGUARD_ENGINES"); chosen != "" && !slices.Contains(strings.Split(chosen, ","), engine) {
		tb.Skipf("skipped: MCPGUARD_ENGINES leaves out %s", engine)
	}
}

// A Server is one server process and its directory. Get one from NewServer,
// fill in Command and Ready, and call Start.
type Server struct {
	Dir  string
	Port int

	Command    []string                    // the program, in the foreground, and its arguments
	Ready      func(context.Context) error // nil error once the server answers
	StopSignal os.Signal                   // nil kills the process

	owner  *account // nil is the current user
	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
}

// NewServer reserves a directory and a port.
func NewServer(name string) (*Server, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	dir, err := os.MkdirTemp("", "mcpguard-"+name+"-")
	if err != nil {
		return nil, err
	}
	s := &Server{Dir: dir, Port: l.Addr().(*net.TCPAddr).Port}
	running.Lock()
	defer running.Unlock()
	running.servers = append(running.servers, s)
	return s, nil
}

// Addr returns the host and port that the server listens on.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.Port)) }

// Run runs a set-up program to its end, as the server's user.
func (s *Server) Run(argv ...string) error {
	runtime.LockOSThread() // see Start
	defer runtime.UnlockOSThread()
	if out, err := s.command(argv).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}

func (s *Server) command(argv []string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.Dir
	cmd.SysProcAttr = processAttributes(s.owner)
	return cmd
}

// Start starts the process and waits until it is ready.
func (s *Server) Start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cmd != nil {
		return errors.New("the server is already running")
	}
	log, err := os.Create(filepath.Join(s.Dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command(s.Command)
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux sends the parent-death signal when the starting thread ends,
		// so that thread is kept for as long as the process lives.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // a server that was told to stop may report failure
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	if err := s.awaitReady(); err != nil {
		out, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s: %w\n%s", s.Command[0], err, out)
	}
	return nil
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := s.Ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return fmt.Errorf("exited before it was ready: %w", err)
		case <-ctx.Done():
			return fmt.Errorf("not ready after %v: %w", startTimeout, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop ends the process and keeps its files, so Start can bring it back.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cmd == nil {
		return
	}
	if s.StopSignal == nil || s.cmd.Process.Signal(s.StopSignal) != nil {
		_ = s.cmd.Process.Kill() // fails only if the process is gone
	}
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
	s.cmd = nil
}

// Restart breaks every connection, so it does not suit parallel tests.
func (s *Server) Restart(tb testing.TB) {
	tb.Helper()
	s.Stop()
	if err := s.Start(); err != nil {
		tb.Fatal(err)
	}
}

// Close stops the server and removes its files.
func (s *Server) Close() {
	s.Stop()
	os.RemoveAll(s.Dir)
}

// Log returns what the server has written since it last started.
func (s *Server) Log(tb testing.TB) string {
	tb.Helper()
	log, err := os.ReadFile(filepath.Join(s.Dir, "server.log"))
	if err != nil {
		tb.Fatal(err)
	}
	return string(log)
}

// WriteFile writes a file under Dir that only the server's user may read.
func (s *Server) WriteFile(tb testing.TB, name, text string) {
	tb.Helper()
	path := filepath.Join(s.Dir, name)
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), s.own(path)); err != nil {
		tb.Fatal(err)
	}
}
