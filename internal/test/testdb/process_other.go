//go:build !unix

package testdb

import "syscall"

type account struct{}

func processAttributes(*account) *syscall.SysProcAttr { return nil }

func (s *Server) dropRoot() error { return nil }

func (*Server) own(string) error { return nil }
