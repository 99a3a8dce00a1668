package format

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// longestGuess bounds what a guess remembers of a long key or much space.
const longestGuess = 256

// guess predicts an object's next key. Records from one producer repeat their
// keys in order, so one comparison mostly replaces parsing and a look-up.
type guess struct {
	col *column
	// lead is all that stood before the value last time, such as `, "id": `.
	lead []byte
	// words and masks hold the first 16 bytes of lead.
	words, masks [2]uint64
}

func (g *guess) learn(col *column, lead []byte) {
	if len(lead) > longestGuess {
		return
	}
	g.col, g.lead = col, append(g.lead[:0], lead...)
	var padded [16]byte
	n := copy(padded[:], lead)
	g.words = [2]uint64{binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])}
	g.masks = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
}

// object reads the object at p as the given row of the struct column c.
//
// This loop is where decoding spends its time. It handles a guessed key and the
// plainest form of the commonest types in line; whatever it does not recognise,
// valid or not, it leaves untouched for member and value.
func (r *rowReader) object(c *column, p, row, depth int) int {
	b := r.b
	c.n = row + 1
	p++
	start, g := p, &c.first
	for {
		var col *column
		if rest := b[p:]; len(rest) > 16 && len(g.lead) <= 16 {
			low, high := binary.LittleEndian.Uint64(rest), binary.LittleEndian.Uint64(rest[8:])
			if (low&g.masks[0]^g.words[0])|(high&g.masks[1]^g.words[1]) == 0 {
				col = g.col
			}
		} else if len(rest) > len(g.lead) && string(rest[:len(g.lead)]) == string(g.lead) {
			col = g.col
		}
		if col != nil {
			p += len(g.lead)
		} else if p < len(b) && b[p] == '}' {
			p++
			break
		} else {
			key, next, more := r.member(p, p == start)
			if !more {
				p = next
				break
			}
			if col = c.byName[string(key)]; col == nil {
				if p = r.newKey(c, key, next, row, depth); p == failed {
					return failed
				}
				if g == &c.first {
					g = &r.noGuess // a first key has no comma before it
				}
				continue
			}
			if g != &r.noGuess {
				g.learn(col, b[p:next])
			}
			if p = next; p == len(b) {
				return r.expected(p, "a value")
			}
		}
		g = &col.after
		if col.n != row {
			if col.n > row {
				return r.fail(fault{kind: faultDuplicate, detail: col.path()})
			}
			col.padTo(row)
		}

		switch col.kind {
		case kindString:
			if b[p] == '"' {
				if end := plainEnd(b, p+1); end < len(b) && b[end] == '"' {
					col.putBytes(b[p+1 : end])
					p = end + 1
					continue
				}
			}
		case kindInt64:
			if v, end := plainInt(b, p); end != failed {
				col.put64(uint64(v))
				p = end
				continue
			}
		case kindFloat64:
			if f, end := plainFloat(b, p); end != failed {
				col.put64(math.Float64bits(f))
				p = end
				continue
			}
		case kindBool:
			if rest := b[p:]; len(rest) >= 5 {
				if string(rest[:4]) == "true" {
					col.putBool(1)
					p += 4
					continue
				} else if string(rest[:5]) == "false" {
					col.putBool(0)
					p += 5
					continue
				}
			}
		}
		if p = r.field(col, r.space(p), row, depth); p == failed {
			return failed
		}
	}
	for _, col := range c.needed {
		if p != failed && col.n <= row {
			return r.fail(fault{kind: faultMissing, col: col})
		}
	}
	return p
}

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
