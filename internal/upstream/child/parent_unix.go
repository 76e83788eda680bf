//go:build unix && !linux

package child

import "syscall"

// Here the watchdog alone ends a program whose parent was killed.
func endWithParent(*syscall.SysProcAttr) {}
