// Package console tests the web console on the built binary, and confirms each
// effect with a Kafka client. It sends forms over plain HTTP and, under the
// interop tag, drives headless Chromium.
package console
