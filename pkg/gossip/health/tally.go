package health

import "regexp"

// rewordAfter is how many runs in a row must give a new cause for the same
// result before the message follows.
const rewordAfter = 3

// tally applies a check's thresholds to its samples.
type tally struct {
	failAfter, passAfter int32

	// result is empty before the first sample.
	result, message string
	// failed says that the check has failed, and not passed since.
	failed bool
	// These count the latest runs in a row that passed, failed, did not pass,
	// and gave the same cause.
	passes, fails, doubts, repeats int32
	cause                          string
	// heard is the latest sample's message, and gist its gist.
	heard, gist string
}

// add counts a sample, and says whether the result or the message changed.
func (t *tally) add(s sample) bool {
	if s.message != t.heard {
		t.heard, t.gist = s.message, gist(s.message)
	}
	cause := s.result + t.gist
	count(&t.passes, s.result == Pass)
	count(&t.fails, s.result == Fail)
	count(&t.doubts, s.result != Pass)
	count(&t.repeats, cause == t.cause)
	t.cause = cause

	result := t.result
	switch {
	case t.fails >= t.failAfter:
		result, t.failed = Fail, true
	case s.result == Pass && (!t.failed || t.passes >= t.passAfter):
		result, t.failed = Pass, false
	case s.result == Unknown && t.result == Fail:
		// A failure that can no longer be seen must not evict.
		result = Unknown
	case t.result == "", t.result == Pass && t.doubts >= t.failAfter:
		result = Unknown
	}

	message := s.message
	if result != s.result {
		message = "not yet confirmed: " + message
	}
	reworded := result == s.result && t.repeats >= rewordAfter-1 && message != t.message && t.gist != gist(t.message)
	if result == t.result && !reworded {
		return false
	}
	t.result, t.message = result, message
	return true
}

func count(streak *int32, holds bool) {
	if holds {
		*streak = min(*streak+1, 1<<30)
	} else {
		*streak = 0
	}
}

// number matches a figure, but not the digits in a name such as web-2.
var number = regexp.MustCompile(`(^|[^\w-])-?\d[\d.]*(e[-+]?\d+)?`)

// gist is a message without its figures, which may change with every run.
func gist(message string) string { return number.ReplaceAllString(message, "$1#") }
