package testdb

import "syscall"

// endWithParent stops the server even if the test binary is killed.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
