// Package mesh joins the members of a fleet over one TCP port each. It carries calls, each
// member's published state and memberlist's probes, and knows nothing of what the bytes mean.
//
// Every exchange is an HTTP/2 request over mutual TLS 1.3 (wire.go). A connection proves one
// member, by a certificate that this member's own CA signed (trust.go), and what arrives on it
// counts for that member alone (server.go).
//
// Requests leave by a link (link.go), which keeps one working connection to an address. A
// connection is watched only while it owes an answer (conn.go), so an idle one costs nothing.
// Large state takes a second link, so that it never stands in front of a call.
//
// A member's replicas share an identity and an address. One of them speaks; the other passes
// peers' requests on to it. What belongs to one spell of speaking is a session (session.go): a
// memberlist (gossip.go), a view of who is alive (liveness.go), and how far state has been sent to
// each peer (publish.go) and received from it (receive.go). Speakers note on every request and
// reply which version of the other's state they hold, so the probes that flow anyway reveal any
// state that went missing.
package mesh
