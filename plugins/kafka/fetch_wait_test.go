package kafka

import (
	"testing"
	"time"
)

func TestOnlyTheDefaultWaitGrowsInSilence(t *testing.T) {
	const usual = 500 * time.Millisecond
	for _, c := range []struct {
		name, value            string
		timeout, silence, want time.Duration
	}{
		{"client.id", "a", time.Minute, 0, usual},
		{"client.id", "a", time.Minute, 3 * time.Second, 1500 * time.Millisecond},
		{"client.id", "a", time.Minute, time.Hour, idleWait},
		{"client.id", "a", 2 * time.Second, time.Hour, time.Second},
		{"fetch.max.wait.ms", "500", time.Minute, time.Hour, usual},
		{"fetch.wait.max.ms", "9000", time.Minute, time.Hour, 9 * time.Second},
		{"fetch.min.bytes", "1000", time.Minute, time.Hour, usual},
	} {
		limits := readFetchLimits(&properties{values: map[string]string{c.name: c.value}}, c.timeout)
		if got := limits.waitAfter(c.silence); got != c.want {
			t.Errorf("%+v: the wait is %v", c, got)
		}
	}
}
