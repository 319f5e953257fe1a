// Package erasure tests winnow erase and its receipts on the built binary, and
// searches the brokers' files for what should be gone.
package erasure
