// Package soak runs three brokers for a long time under connections, cleaning,
// erasures and restarts. Its test needs the build tag "soak", and Linux.
//
// SOAK_DURATION sets the length, which is 20m by default.
package soak
