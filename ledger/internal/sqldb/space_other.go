//go:build !linux && !darwin

package sqldb

func spaceOf(string) (free, total int64) { return 0, 0 }
