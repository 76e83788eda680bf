//go:build unix && !linux

package testdb

import "syscall"

func endWithParent(*syscall.SysProcAttr) {}
