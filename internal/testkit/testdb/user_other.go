//go:build !linux

package testdb

import "syscall"

func unprivileged() *syscall.SysProcAttr { return nil }

func disown(string) error { return nil }
