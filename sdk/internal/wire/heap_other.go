//go:build !linux

package wire

func disown([]byte) {}
