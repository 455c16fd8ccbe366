//go:build !linux && !darwin

package sqldb

func freeSpace(string) (free uint64, known bool) { return 0, false }
