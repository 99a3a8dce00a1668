package datafile

import (
	"runtime"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
)

// zstdCodec is Parquet's own codec, with lasting encoders for the fastest level.
// Parquet's have 16 MB of history each, for pages a fraction of that size, and
// are made anew after collections.
type zstdCodec struct {
	libraryCodec
	idle chan *zstd.Encoder
}

type libraryCodec interface {
	compress.Codec
	compress.ErrorCodec
	compress.StreamingCodec
}

// UseLastingEncoders must come before any Parquet file is read or written in the process.
var UseLastingEncoders = sync.OnceFunc(func() {
	codec, _ := compress.GetCodec(compress.Codecs.Zstd)
	if library, ok := codec.(libraryCodec); ok {
		compress.RegisterCodec(compress.Codecs.Zstd, zstdCodec{library, make(chan *zstd.Encoder, 2*runtime.GOMAXPROCS(0))})
	}
})

func (c zstdCodec) EncodeLevel(dst, src []byte, level int) []byte {
	switch level {
	case entropyOnly:
		if len(src) >= minEntropyPage && len(src) <= maxEntropyPage {
			return appendEntropyFrame(dst[:0], src)
		}
		return c.encodeFast(dst, src)
	case fastZstd:
		return c.encodeFast(dst, src)
	}
	return c.libraryCodec.EncodeLevel(dst, src, level)
}

func (c zstdCodec) encodeFast(dst, src []byte) []byte {
	var encoder *zstd.Encoder
	select {
	case encoder = <-c.idle:
	default:
		var err error
		encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(2*defaultPageSize),
			zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			return c.libraryCodec.EncodeLevel(dst, src, fastZstd)
		}
	}
	dst = encoder.EncodeAll(src, dst[:0])
	select {
	case c.idle <- encoder:
	default:
	}
	return dst
}
