package child

import (
	"errors"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

var ofAccount = []string{
	"PATH", "PATHEXT", "COMSPEC", "SYSTEMROOT", "SYSTEMDRIVE", "PROGRAMFILES", "TEMP", "TMP",
	"USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROCESSOR_ARCHITECTURE",
}

// A group is a job, whose processes Windows ends when its handle is closed.
type group struct {
	job  windows.Handle
	once sync.Once
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		g.close()
		return nil, err
	}
	var unassigned error
	err = cmd.Process.WithHandle(func(process uintptr) { unassigned = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	err = errors.Join(err, unassigned)
	if err != nil {
		g.close()
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return g, nil
}

func (g *group) terminate() {} // Windows has no polite signal.
func (g *group) kill()      { g.close() }
func (g *group) close()     { g.once.Do(func() { _ = windows.CloseHandle(g.job) }) }
