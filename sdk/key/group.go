package key

import "github.com/zeebo/xxh3"

// Groups is the number of key groups, and so the most writers that a keyed target can have.
const Groups = 128

// Group returns the group of an encoded key: the low bits of its 64-bit XXH3, without a seed.
func Group(key []byte) int { return int(xxh3.Hash(key) % Groups) }

// Owner returns which of count writers gets a key.
func Owner(key []byte, count int) int { return Group(key) * count / Groups }
