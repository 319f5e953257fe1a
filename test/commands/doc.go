// Package commands tests the winnow command as people use it: the built binary
// against real brokers. The scripts in testdata each get a broker of their own.
package commands
