//go:build linux || darwin

package sqldb

import (
	"os"
	"syscall"
)

// freeSpace is how many bytes this process can still write in a folder.
func freeSpace(folder string) (free uint64, known bool) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(folder, &stat)
	if err != nil || stat.Blocks == 0 { // some network file systems report nothing
		return 0, false
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree // root may use the reserve
	}
	return blocks * uint64(stat.Bsize), true //nolint:gosec // a block's size is positive
}
