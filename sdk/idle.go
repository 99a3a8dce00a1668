package sdk

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// idleAfter is long enough that a plugin at work never collects for this reason.
const idleAfter = 5 * time.Second

// idleness returns a plugin's unused memory to the system when its work pauses.
// Go by itself would keep a burst's garbage for minutes, and some of it for good.
var idleness = idleTimer{after: idleAfter, release: func() {
	runtime.GC() // A sync.Pool lets go only at the second collection.
	debug.FreeOSMemory()
}}

// An idleTimer calls release once for each pause.
type idleTimer struct {
	after   time.Duration
	release func()

	mu    sync.Mutex
	timer *time.Timer
}

// worked begins the wait anew.
func (t *idleTimer) worked() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		t.timer = time.AfterFunc(t.after, t.release)
	} else {
		t.timer.Reset(t.after)
	}
}
