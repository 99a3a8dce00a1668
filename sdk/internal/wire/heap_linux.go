package wire

import "syscall"

// disown returns the pages under zeros to the system. Go clears an allocation
// that overlaps memory it has used before, which makes all of it resident.
func disown(zeros []byte) {
	_ = syscall.Madvise(zeros, syscall.MADV_DONTNEED) // else they stay resident
}
