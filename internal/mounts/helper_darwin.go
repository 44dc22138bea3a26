package mounts

import "syscall"

func unshare(*syscall.SysProcAttr) {}

// Helper fails, since macOS has no mount namespaces.
func Helper([]string) int { return 1 }
