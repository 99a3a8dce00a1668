package wire

import (
	"bytes"
	"encoding/binary"
	"os"
	"reflect"
	"runtime"
	"testing"
)

func TestBallastIsNotResidentInAUsedHeap(t *testing.T) {
	runtime.KeepAlive(bytes.Repeat([]byte{1}, 4*ballastBytes))
	runtime.GC()
	b := newBallast()

	// The page map has eight bytes for each page, whose top bit says that it is resident.
	pages, err := os.Open("/proc/self/pagemap")
	if err != nil {
		t.Skip(err)
	}
	defer pages.Close()
	size := os.Getpagesize()
	entries := make([]byte, len(b)/size*8)
	if _, err := pages.ReadAt(entries, int64(reflect.ValueOf(b).Pointer())/int64(size)*8); err != nil {
		t.Fatal(err)
	}
	resident := 0
	for i := 0; i < len(entries); i += 8 {
		if binary.NativeEndian.Uint64(entries[i:])>>63 == 1 {
			resident += size
		}
	}
	if resident > len(b)/4 {
		t.Errorf("%d of the ballast's %d bytes are resident", resident, len(b))
	}
}
