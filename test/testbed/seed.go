package testbed

import (
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// Soaking reports whether tests are to run long.
func Soaking() bool { return os.Getenv("RUNNEL_SOAK") != "" }

// Seed logs and returns RUNNEL_SEED. Without that it is 1, or random in a soak.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed := uint64(1)
	if text := os.Getenv("RUNNEL_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatal(err)
		}
	} else if Soaking() {
		seed = rand.Uint64()
	}
	t.Logf("RUNNEL_SEED=%d", seed)
	return seed
}
