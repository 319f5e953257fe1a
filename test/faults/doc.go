// Package faults harms the files of the built binary, and checks what it makes of them.
package faults
