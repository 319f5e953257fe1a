// Package cleanup tests, on the built binary and by searching its files, that
// data goes when it is promised to and never returns.
package cleanup
