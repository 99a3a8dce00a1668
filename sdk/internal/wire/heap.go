package wire

import "sync"

const ballastBytes = 24 << 20

var ballast []byte

// ExpectBatches prepares a process for moving batches. Its live heap is tiny
// beside them, so the collector would run after every one or two; ballast that
// is never touched costs no memory itself and spaces the cycles out.
var ExpectBatches = sync.OnceFunc(func() {
	if ballast == nil {
		ballast = newBallast()
	}
})

func newBallast() []byte {
	b := make([]byte, ballastBytes)
	disown(b)
	return b
}
