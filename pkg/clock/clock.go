// Package clock gives the time that leases are measured in.
package clock

import "time"

// Time is a reading of one machine's monotonic clock. Readings from different
// machines cannot be compared; only durations travel between them.
type Time int64

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Deadline turns "d is left", said by another process, into a time on this clock.
// It counts from when the question was asked, so a slow answer gives no extra
// time, and counts 98%, as each clock may be 1% off the true rate.
func Deadline(asked Time, d time.Duration) Time {
	if d > 0 {
		d -= d / 50
	}
	return asked.Add(d)
}
