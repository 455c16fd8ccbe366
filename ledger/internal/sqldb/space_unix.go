//go:build linux || darwin

package sqldb

import (
	"os"
	"syscall"
)

// spaceOf is how many bytes this process can still write in a folder, and the size of its disk. Both are zero if unknown.
func spaceOf(folder string) (free, total int64) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(folder, &stat)
	if err != nil || stat.Blocks == 0 { // some network file systems report nothing
		return 0, 0
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree // root may use the reserve
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(stat.Bsize)) } //nolint:gosec // no disk has 2^63 bytes
	return bytes(blocks), bytes(stat.Blocks)
}
