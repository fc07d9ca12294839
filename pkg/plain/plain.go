// Package plain rewords what Go's libraries put in errors, for people who do not know Go.
//
// It works on text, as an API server's or another member's message often quotes such an error.
package plain

import (
	"regexp"
	"strings"
)

// A rule replaces pattern in a text that contains hint, which spares most texts the regular expression.
type rule struct {
	hint        string
	pattern     *regexp.Regexp
	replacement string
}

func phrase(text, replacement string) rule {
	return rule{text, regexp.MustCompile(regexp.QuoteMeta(text)), replacement}
}

func matching(hint, pattern, replacement string) rule {
	return rule{hint, regexp.MustCompile(pattern), replacement}
}

// wrongType rewords a value that cannot be decoded into one of the given Go types.
func wrongType(types, wanted string) rule {
	return matching("cannot unmarshal", `(?:json: )?cannot unmarshal \w+(?: \S+)? into Go (?:struct field \w*\.?(\S+)|value) of type (?:`+types+`)`,
		"the value of $1 must be "+wanted)
}

// The rules apply in this order.
var rules = []rule{
	matching(`": `, `\b(?:Get|Post|Put|Patch|Delete|Head) "(\w+://[^/"?]*)[^"]*": `, "$1: "),
	matching("dial ", `dial (?:tcp|udp)[46]?(?: \S+)?: (?:connect: )?`, ""),
	matching(" tcp ", `(?:read|write) tcp \S+: (?:(?:read|write): )?`, ""),
	matching("lookup ", `lookup (\S+?)(?: on \S+)?: no such host`, "the name $1 has no DNS record"),
	matching("Client.Timeout", ` \(Client\.Timeout [^)]*\)`, ""),
	matching("no ", `no (?:reply|connection): context deadline exceeded`, "no answer in time"),
	matching("net/http: ", `net/http: (?:request canceled(?: while waiting for connection)?|TLS handshake timeout|timeout awaiting response headers)`, "no answer in time"),
	phrase("context deadline exceeded", "no answer in time"),
	phrase("i/o timeout", "no answer in time"),
	phrase("context canceled", "the request was called off"),
	phrase("http2: client connection lost", "the connection was lost"),
	phrase("use of closed network connection", "the connection was closed"),
	matching("EOF", `(^|: )(?:unexpected )?EOF\b`, "${1}the data ended too soon"),
	matching("tls: ", `(?:remote error: )?tls: (?:failed to verify certificate: )?`, "TLS failed: "),
	matching("x509: ", `x509: `, ""),
	matching("http", `\b(?:net/http|http2): `, ""),

	matching("error ", `error (?:unmarshaling JSON: (?:while decoding JSON: )?|converting YAML to JSON: )`, ""),
	matching("yaml: ", `(^|\s)yaml: (?:unmarshal errors:\s+)?`, "$1"),
	wrongType(`u?int\d*`, "a whole number"),
	wrongType(`float\d+`, "a number"),
	wrongType(`bool`, "true or false"),
	wrongType(`\[\]\S+`, "a list"),
	wrongType(`string|\S*Name\b`, "text"),
	wrongType(`struct \{.*\}|\S+`, "a mapping of fields"),
	phrase("the value of  must", "the value must"),
	matching("json: ", `(^|\s)json: `, "$1"),
	matching("invalid character", `invalid character ('.+?') (?:looking for|after|in) [\w :]+(?: \(expecting '.'\))?`, "it is not JSON, as $1 is out of place"),
	phrase("unexpected end of JSON input", "the JSON ends too soon"),
	matching("strconv.", `strconv\.ParseBool: parsing ("[^"]*"): [\w ]+`, "$1 is not true or false"),
	matching("strconv.", `strconv\.\w+: parsing ("[^"]*"): [\w ]+`, "$1 is not a whole number in range"),
	matching("time: ", `time: (?:invalid|missing unit in|unknown unit "[^"]*" in) duration ("[^"]*")`, "$1 is not a duration, such as 90s or 5m"),
	matching("parsing time", `parsing time ("[^"]*")(?: as "[^"]*": cannot parse "[^"]*" as "[^"]*")?`, "$1 is not a time such as 2027-01-31T09:00:00Z"),
}

// Text returns a message with Go's own words replaced.
func Text(message string) string {
	for _, r := range rules {
		if strings.Contains(message, r.hint) {
			message = r.pattern.ReplaceAllString(message, r.replacement)
		}
	}
	return message
}
