package format

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// plainDigits adds the digits at p to v, and returns where they end. The caller
// must refuse more than 19 in all, since v then wraps.
func plainDigits(b []byte, p int, v uint64) (uint64, int) {
	const each = 0x0101010101010101
	for p+8 <= len(b) {
		w := binary.LittleEndian.Uint64(b[p:p+8]) ^ '0'*each
		n := bits.TrailingZeros64(((w+0x76*each)|w)&(0x80*each)) >> 3 // bytes before one over 9
		// With the digits moved to the top, fold neighbours into 2, 4, then 8.
		w <<= uint(64 - 8*n)
		w = (w * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		w = (w * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		v = v*uintPow10[n] + w*(10000<<32+1)>>32
		if p += n; n < 8 {
			return v, p
		}
	}
	for ; p < len(b) && isDigit(b[p]); p++ {
		v = v*10 + uint64(b[p]-'0')
	}
	return v, p
}

var uintPow10 = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// plainInt reads an integer of up to 19 digits, or gives failed as its end.
func plainInt(b []byte, p int) (int64, int) {
	negative := b[p] == '-'
	if negative {
		p++
	}
	v, end := plainDigits(b, p, 0)
	if n := end - p; n == 0 || n > 19 || v > math.MaxInt64 || n > 1 && b[p] == '0' ||
		end == len(b) || b[end] == '.' || b[end]|0x20 == 'e' {
		return 0, failed
	}
	if negative {
		return -int64(v), end
	}
	return int64(v), end
}

// plainFloat reads a number whose digits a double holds exactly, so that one
// division rounds it correctly, or gives failed as its end.
func plainFloat(b []byte, p int) (float64, int) {
	negative := b[p] == '-'
	if negative {
		p++
	}
	v, end := plainDigits(b, p, 0)
	whole, places := end-p, 0
	if whole == 0 || whole > 1 && b[p] == '0' || end == len(b) {
		return 0, failed
	}
	if point := end; b[point] == '.' {
		v, end = plainDigits(b, point+1, v)
		if places = end - point - 1; places == 0 || end == len(b) {
			return 0, failed
		}
	}
	if whole+places > 19 || v > 1<<53 || b[end]|0x20 == 'e' {
		return 0, failed
	}
	f := float64(int64(v)) / float64(int64(uintPow10[places]))
	if negative {
		return -f, end
	}
	return f, end
}
