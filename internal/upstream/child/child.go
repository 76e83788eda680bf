// Package child runs a program with a small environment, and ends it together
// with whatever it started, also when this process is killed.
package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// grace is how long a program gets to exit after the end of its input, and
// again after SIGTERM.
const grace = 500 * time.Millisecond

// A Process is a running program.
type Process struct {
	Stdin io.WriteCloser
	// The caller reads Stdout and Stderr to their end.
	Stdout, Stderr io.ReadCloser

	group  *group
	exited chan struct{}
	err    error
}

// Start runs command in dir, with env and the [Inherited] variables.
func Start(command []string, env map[string]string, dir string) (*Process, error) {
	cmd, err := prepare(command, env, dir)
	if err != nil {
		return nil, err
	}
	// Wait closes the pipes of StdoutPipe, which would lose a program's last words.
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	defer stderrEnd.Close()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd

	p := &Process{Stdout: stdout, Stderr: stderr, exited: make(chan struct{})}
	p.Stdin, err = cmd.StdinPipe()
	if err == nil {
		started := make(chan error)
		go p.run(cmd, started)
		err = <-started
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close(), stderr.Close())
	}
	return p, nil
}

func (p *Process) run(cmd *exec.Cmd, started chan<- error) {
	// Linux sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	p.group, err = startGroup(cmd)
	started <- err
	if err != nil {
		return
	}
	p.err = cmd.Wait()
	p.group.close()
	close(p.exited)
	// A descendant that left the group could hold the pipes open for ever.
	time.AfterFunc(grace, func() { _, _ = p.Stdout.Close(), p.Stderr.Close() })
}

// Stop ends the program, as gently as it allows, and returns how it exited.
func (p *Process) Stop() error {
	_ = p.Stdin.Close()
	for _, insist := range []func(){p.group.terminate, p.group.kill} {
		select {
		case <-p.exited:
			return p.err
		case <-time.After(grace):
			insist()
		}
	}
	<-p.exited
	return p.err
}
