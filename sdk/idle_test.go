package sdk

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryIsReleasedOnceForEachPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var releases atomic.Int32
		timer := idleTimer{after: idleAfter, release: func() { releases.Add(1) }}
		for pauses := range int32(3) {
			for range 10 {
				timer.worked()
				time.Sleep(idleAfter / 2)
			}
			atWork := releases.Load()
			time.Sleep(time.Hour)
			if atWork != pauses || releases.Load() != pauses+1 {
				t.Fatalf("after %d pauses: %d releases at work, and %d after one more", pauses, atWork, releases.Load())
			}
		}
	})
}
