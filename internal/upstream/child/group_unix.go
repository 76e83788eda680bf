//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

var ofAccount = []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR"}

// A group is a process group: the program and its descendants.
type group struct {
	id       int
	watchdog *exec.Cmd
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	endWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &group{id: cmd.Process.Pid}
	// The watchdog's input ends when this process does, however it dies, and it
	// then kills the group. An image without a shell goes without it.
	watchdog := exec.Command("/bin/sh", "-c", "trap '' TERM; read line; kill -KILL 0")
	watchdog.Env, watchdog.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if _, err := watchdog.StdinPipe(); err == nil && watchdog.Start() == nil {
		g.watchdog = watchdog
	}
	return g, nil
}

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }
func (g *group) kill()      { _ = syscall.Kill(-g.id, syscall.SIGKILL) }

func (g *group) close() {
	g.kill()
	if g.watchdog != nil {
		_ = g.watchdog.Wait()
	}
}
