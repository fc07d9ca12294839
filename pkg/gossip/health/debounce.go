package health

import "regexp"

// newMessageAfter is how many runs in a row must give a new cause for the same result before the check's
// message changes.
const newMessageAfter = 3

// A debouncer applies a check's thresholds to its samples.
type debouncer struct {
	failAfter, passAfter int32

	// result is empty before the first sample.
	result, message string
	// failed is true if the check has failed, and has not passed since.
	failed bool
	// These count the latest consecutive runs that passed, failed, did not pass, and repeated the cause.
	passes, fails, nonPasses, repeats int32
	cause                             string
}

// add counts a sample, and says whether the result or the message changed.
func (d *debouncer) add(s sample) bool {
	pattern := maskNumbers(s.message)
	cause := s.result + pattern
	updateStreak(&d.passes, s.result == Pass)
	updateStreak(&d.fails, s.result == Fail)
	updateStreak(&d.nonPasses, s.result != Pass)
	updateStreak(&d.repeats, cause == d.cause)
	d.cause = cause

	result := d.result
	switch {
	case d.fails >= d.failAfter:
		result, d.failed = Fail, true
	case s.result == Pass && (!d.failed || d.passes >= d.passAfter):
		result, d.failed = Pass, false
	case s.result == Unknown && d.result == Fail:
		// A failure that can no longer be observed must not evict the group.
		result = Unknown
	case d.result == "", d.result == Pass && d.nonPasses >= d.failAfter:
		result = Unknown
	}

	message := s.message
	if result != s.result {
		message = "not yet confirmed: " + message
	}
	newMessage := result == s.result && d.repeats >= newMessageAfter-1 && message != d.message && pattern != maskNumbers(d.message)
	if result == d.result && !newMessage {
		return false
	}
	d.result, d.message = result, message
	return true
}

func updateStreak(streak *int32, holds bool) {
	if holds {
		*streak = min(*streak+1, 1<<30)
	} else {
		*streak = 0
	}
}

// number matches a number, but not the digits in a name such as web-2.
var number = regexp.MustCompile(`(^|[^\w-])-?\d[\d.]*(e[-+]?\d+)?`)

// maskNumbers returns a message without its numbers, which may change with every run.
func maskNumbers(message string) string { return number.ReplaceAllString(message, "$1#") }
