// Package protocol tests the built binary with requests exactly as they are
// written, where a client library would mend them or hide the answer.
package protocol
