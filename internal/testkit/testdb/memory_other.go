//go:build !linux

package testdb

func folderInMemory() string { return "" }
