//go:build unix

package testdb

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

type account = syscall.Credential

func processAttributes(owner *account) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Credential: owner}
	endWithParent(attr)
	return attr
}

// dropRoot hands the server to the user nobody if the tests run as root.
func (s *Server) dropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, err := strconv.Atoi(nobody.Uid)
	if err != nil {
		return err
	}
	gid, err := strconv.Atoi(nobody.Gid)
	if err != nil {
		return err
	}
	s.owner = &account{Uid: uint32(uid), Gid: uint32(gid)}
	return s.own(s.Dir)
}

// own gives a file to the server's user.
func (s *Server) own(path string) error {
	if s.owner == nil {
		return nil
	}
	return os.Chown(path, int(s.owner.Uid), int(s.owner.Gid))
}
