package mounts

import "syscall"

func unshare(*syscall.SysProcAttr) {}
