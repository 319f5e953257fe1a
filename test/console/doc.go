// Package console tests the web console on the built binary. Under the interop
// tag it drives headless Chromium, by keyboard alone, and confirms each effect
// with a Kafka client.
package console
