package testdb

import "syscall"

// folderInMemory returns a folder whose files need no disk, or nothing. A container often has only a few megabytes there.
func folderInMemory() string {
	const (
		folder    = "/dev/shm"
		leastFree = 4 << 30
	)
	var stats syscall.Statfs_t
	if syscall.Statfs(folder, &stats) != nil || float64(stats.Bavail)*float64(stats.Bsize) < leastFree {
		return ""
	}
	return folder
}
